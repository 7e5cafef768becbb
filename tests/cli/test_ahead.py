"""The second process that compiles starts only where it helps, and never outlives the first."""

import os
import select
import subprocess
import sys
import time
from contextlib import nullcontext

import pytest

from steadfit._base import cache
from steadfit.cli import ahead


def test_a_job_gives_its_exit_status():
    with ahead.running(sys.exit, 3) as wait:
        assert wait() == 3


@pytest.mark.parametrize("error", [KeyboardInterrupt, ValueError])
def test_an_error_ends_the_job(error):
    with pytest.raises(error), ahead.running(time.sleep, 600) as wait:
        raise error
    assert wait.__self__.returncode is not None


@pytest.mark.skipif(not hasattr(os, "pidfd_open"), reason="Waits for a process that is no child.")
def test_a_job_ends_when_its_parent_is_killed():
    code = (
        "import time; from steadfit.cli.ahead import running\n"
        "with running(time.sleep, 60) as wait: print(wait.__self__.pid, flush=True); wait()"
    )
    with subprocess.Popen([sys.executable, "-c", code], stdout=subprocess.PIPE) as parent:
        job = os.pidfd_open(int(parent.stdout.readline()))
        parent.kill()
    has_ended = select.select([job], [], [], 30)[0]
    os.close(job)
    assert has_ended


@pytest.mark.parametrize("state", ["empty", "filled", "unwritable"])
def test_only_an_empty_writable_cache_starts_a_job(state, tmp_path, monkeypatch):
    folder, started = tmp_path / "cache", []
    if state == "filled":
        folder.mkdir()
        (folder / "local.engines.series.fit_0.0.nbc").touch()
    elif state == "unwritable":
        folder.touch()
    monkeypatch.setattr(cache, "folders", lambda: [folder])
    monkeypatch.setattr(ahead, "thread_count", lambda: 2)
    monkeypatch.setattr(ahead, "running", lambda *job: started.append(job) or nullcontext(int))
    with ahead.compiling_local_fits(2) as wait:
        wait()
    assert started == [(ahead.local_fits, 2)] * (state == "empty")
