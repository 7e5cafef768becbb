"""Output is whole, or the exit status says that it is not."""

import errno
import os
import signal
import subprocess
import sys
from contextlib import contextmanager

import numpy as np
import openpyxl
import pytest

import steadfit
from steadfit._base.errors import InputError
from steadfit.cli import compare, run
from steadfit.cli.outputs import check_destinations, write_rows
from steadfit.storage.atomic import replacing
from steadfit.tables import Reading, open_table

resource = pytest.importorskip("resource")
ROWS = 5_000
# The real entry point, round a command that only writes rows, so that nothing has to compile.
PROCESS = """
import sys, numpy, steadfit.cli, steadfit.cli.options as options
from steadfit.cli import console, outputs
from steadfit.tables import Reading, open_table
def app(arguments, *_, **__):
    console.note("A note.")
    if arguments == ["show"]:
        return console.show("result " * 1000)
    table = open_table("in.csv", Reading(), verbatim=True)
    outputs.write_rows(table, {"fit": numpy.zeros(len(table))}, arguments[0])
options.app = app
steadfit.cli.main()
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("STEADFIT_TRACEBACK", "")
    values = np.random.default_rng(0).normal(size=(ROWS, 2))
    np.savetxt("in.csv", values, delimiter=",", header="x,y", comments="")
    return tmp_path


def write(file):
    table = open_table("in.csv", Reading(), verbatim=True)
    write_rows(table, {"fit": np.zeros(len(table))}, file)


def shell(line):
    environment = os.environ | {"PYTHON": sys.executable, "CODE": PROCESS}
    line = line.replace("steadfit", '"$PYTHON" -B -c "$CODE"')
    return subprocess.run(line, shell=True, env=environment, capture_output=True, text=True)


@contextmanager
def files_limited_to(size):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def draw(file):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(2, 2))
    figure.add_subplot().plot(np.random.default_rng(0).normal(size=500))
    with replacing(file) as stream:
        figure.savefig(stream, format=file[-3:])


def archive(file):
    with replacing(file) as stream:
        np.savez_compressed(stream, values=np.random.default_rng(0).normal(size=ROWS))


WRITERS = {"csv": write, "xlsx": write, "parquet": write, "npz": archive}
WRITERS |= dict.fromkeys(("png", "svg", "pdf"), draw)


@pytest.mark.filterwarnings("error::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.parametrize("suffix", WRITERS)
def test_a_full_disk_is_named_and_the_old_file_stays(folder, monkeypatch, suffix):
    monkeypatch.setattr("tempfile.tempdir", str(folder))
    file, writer = f"out.{suffix}", WRITERS[suffix]
    writer(file)
    before = {path: path.read_bytes() for path in folder.iterdir()}
    for size in (100, os.path.getsize(file) - 100):
        with pytest.raises(OSError, match=file) as raised, files_limited_to(size):
            writer(file)
        assert raised.value.errno == errno.EFBIG
        assert {path: path.read_bytes() for path in folder.iterdir()} == before
    if os.path.exists("/dev/full"):
        os.symlink("/dev/full", "full" + file)
        with pytest.raises(OSError, match="No space left on device"):
            writer("full" + file)


@pytest.mark.parametrize(
    "line",
    [
        "ulimit -f 8; PYTHONUNBUFFERED=1 steadfit - > out",
        "ulimit -f 2; PYTHONUNBUFFERED=1 steadfit show > out",
        "steadfit show >&-",
    ],
)
def test_standard_output_that_fails_is_an_error(line):
    done = shell(line)
    assert done.returncode == 1
    assert done.stderr.splitlines()[0] == "A note."
    assert [text[:7] for text in done.stderr.splitlines()[1:]] == ["Error: "]
    assert "fault" not in done.stderr


def test_a_closed_standard_error_spoils_no_result():
    done = shell("steadfit - 2>&-")
    assert (done.returncode, done.stdout.count("\n"), done.stdout[:8]) == (0, ROWS + 1, "x,y,fit\n")


def test_a_reader_that_stops_early_ends_it_quietly():
    done = shell("(steadfit -; echo $? >&2) | head -1")
    assert (done.stdout, done.stderr) == ("x,y,fit\n", "A note.\n141\n")


def test_an_open_file_is_added_to_and_never_replaced(folder):
    (folder / "log").write_text("earlier\n")
    assert shell("steadfit /dev/stdout >> log").returncode == 0
    with open("log", "a") as log:
        write(f"/dev/fd/{log.fileno()}")
    lines = (folder / "log").read_text().splitlines()
    assert (lines[0], len(lines)) == ("earlier", 1 + 2 * (ROWS + 1))


def test_the_file_that_the_shell_writes_to_is_refused():
    saved = os.dup(1)
    try:
        with open("log.csv", "a") as log:
            os.dup2(log.fileno(), 1)
        check_destinations([], out="/dev/stdout")
        with pytest.raises(InputError, match="the shell"):
            check_destinations([], out="log.csv")
    finally:
        os.dup2(saved, 1)
        os.close(saved)


def test_termination_while_writing_leaves_nothing(folder):
    (folder / "out").write_text("old")
    script = (
        "import signal; from steadfit.storage.atomic import replacing\n"
        "with replacing('out') as stream:\n"
        "    stream.write(b'new'); signal.raise_signal(signal.SIGTERM); stream.write(b'er')"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True)
    assert (done.returncode, done.stderr) == (-signal.SIGTERM, b"")
    assert sorted(os.listdir()) == ["in.csv", "out"]
    assert (folder / "out").read_text() == "old"


def test_a_wide_table_goes_out_and_comes_back(folder):
    names = [f"c{column}" for column in range(1001)]
    (folder / "in.csv").write_text(",".join(names) + "\n" + "1," * 1000 + "2\n")
    write("out.csv")
    assert (folder / "out.csv").read_text().endswith(",1,2,0.0\n")
    write("out.xlsx")
    assert steadfit.read_table("out.xlsx", columns=[1001, "fit"]).rows() == [(2, 0)]


def test_a_workbook_holds_each_cell_whole_or_is_refused(folder):
    cells = ["<r>a & b</r>", "😀" * 16_000, "3.9 p"]
    (folder / "in.csv").write_text("a,b,c\n" + ",".join(cells) + "\nx,y,4\n", "utf-8")
    write("out.xlsx")
    assert [cell.value for cell in openpyxl.load_workbook("out.xlsx").active[2]] == [*cells, 0]
    for text in ("a,b\n1," + "😀" * 20_000, "a," + "😀" * 20_000 + "\n1,2"):
        (folder / "in.csv").write_text(text, "utf-8")
        with pytest.raises(InputError, match="too long for a workbook"):
            write("out.xlsx")


@pytest.mark.parametrize("kind", [InputError, ValueError, np.linalg.LinAlgError, EOFError])
def test_only_a_deliberate_error_is_the_users_mistake(monkeypatch, capsys, kind):
    def fail(*_, **__):
        raise kind("The cause.")

    monkeypatch.setattr(compare, "compare", fail)
    assert run(["compare"]) == 1
    last = capsys.readouterr().err.splitlines()[-1]
    assert "The cause." in last
    assert ("steadfit has a fault" in last) == (kind is not InputError)
