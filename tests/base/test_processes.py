"""Threads, forks, interrupts and imports."""

import multiprocessing
import os
import signal
import subprocess
import sys
import textwrap
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from threadpoolctl import threadpool_info, threadpool_limits

import steadfit
from steadfit._base import blas, threads
from steadfit._base.threads import map_chunks, serial_blas, thread_count

on_posix = pytest.mark.skipif(os.name != "posix", reason="needs fork and signals")
EVERY_CALL = """
    import numpy as np, steadfit
    X = np.random.default_rng(0).uniform(size=(300, 2))
    y = np.sin(5 * X[:, 0]) + X[:, 1] ** 9
    steadfit.lowess(X[:, 0], y), steadfit.lrls(X, X, y, 0.1), steadfit.huber_loss(y, 1)
    steadfit.gradient_descent(X, y, 0.1, 5, 1), steadfit.weighted_ridge(X, y, y**2)
"""
EVERY_FIT = """
    for model in steadfit.HuberRegressor(), steadfit.MMRegressor(), steadfit.LocalRegressor():
        model.fit(X, y).predict_interval(X)
"""


def python(script, **environment):
    command = [sys.executable, "-c", textwrap.dedent(script)]
    done = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def answers():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(60_000, 12))
    y = np.sin(X[:, 0]) + rng.standard_t(3, len(X))
    local = steadfit.LocalRegressor(span=0.3).fit(X[:4000, :2], y[:4000])
    parts = [model.fit(X, y).coef_ for model in (steadfit.HuberRegressor(), steadfit.MMRegressor())]
    return np.concatenate([*parts, steadfit.lowess(X[:, 0], y), local.predict(X[:4000, :2])])


def test_python_threads_get_the_same_answers_and_leave_blas_as_it_was():
    expected, before = answers(), threadpool_info()
    with ThreadPoolExecutor(4) as pool:
        for found in pool.map(lambda _: answers(), range(8)):
            assert_array_equal(found, expected)
    assert threadpool_info() == before


def test_a_thread_limit_is_kept_and_changes_only_rounding():
    with threadpool_limits(1):
        assert thread_count() == 1
        alone = answers()
    assert_allclose(alone, answers(), atol=1e-9)


@on_posix
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_process_gets_the_same_answers():
    expected, context = answers(), multiprocessing.get_context("fork")
    child = context.Process(target=lambda: assert_array_equal(answers(), expected), daemon=True)
    child.start()
    child.join(120)
    assert child.exitcode == 0


@pytest.mark.parametrize("failing", ["caller", "helper"])
def test_an_error_in_one_chunk_stops_the_rest(monkeypatch, failing):
    monkeypatch.setattr(threads, "thread_count", lambda: 2)
    caller, both_started, done = threading.current_thread(), threading.Barrier(2), []

    def work(start, stop):
        if start < 2:
            both_started.wait(30)
            if (threading.current_thread() is caller) == (failing == "caller"):
                raise KeyboardInterrupt
        time.sleep(0.001)
        done.append(start)

    with pytest.raises(KeyboardInterrupt):
        map_chunks(work, 2000, 1)
    threads._pool().shutdown()  # So that a helper that went on would have finished.
    threads._pool.cache_clear()
    assert len(done) < 1000


def test_a_thread_that_outlives_the_main_thread():
    script = """
        import threading, numpy as np, steadfit
        x = np.linspace(0, 1, 300_000)

        def late():
            threading.main_thread().join()
            print(round(steadfit.lowess(x, 2 * x)[-1], 6))

        threading.Thread(target=late).start()
    """
    assert python(script, OPENBLAS_NUM_THREADS="2") == "2.0\n"


def test_a_blas_that_is_loaded_late_is_limited_and_restored():
    script = """
        from threadpoolctl import threadpool_info
        from steadfit._base.threads import serial_blas, thread_count
        counts = lambda: [library["num_threads"] for library in threadpool_info()]
        thread_count()
        import scipy.linalg
        before = counts()
        with serial_blas():
            print(set(counts()))
        print(counts() == before)
    """
    assert python(script, OPENBLAS_NUM_THREADS="2") == "{1}\nTrue\n"


def test_a_limit_for_each_thread_is_set_in_each_and_restored(monkeypatch):
    class Mkl(threading.local):
        internal_api, filepath, num_threads = "mkl", "mkl", 2

        def set_num_threads(self, count):
            self.num_threads = count

    mkl, both_started = Mkl(), threading.Barrier(2)
    monkeypatch.setattr(blas, "_libraries", lambda: [mkl])

    def work(start, stop):
        both_started.wait(30)
        return mkl.num_threads

    with serial_blas():
        assert map_chunks(work, 2, 1) == [1, 1]
    assert mkl.num_threads == threads._pool().submit(lambda: mkl.num_threads).result() == 2


@on_posix
def test_ctrl_c_stops_a_call_that_would_take_hours():
    script = """
        import signal, numpy as np, steadfit
        signal.signal(signal.SIGINT, signal.default_int_handler)
        X = np.random.default_rng(0).normal(size=(1_000_000, 8))
        model = steadfit.LocalRegressor(span=0.9, degree=2).fit(X, X[:, 0] ** 3)
        model.predict(X[:1])
        print("started", flush=True)
        model.predict(X)
    """
    command = [sys.executable, "-c", textwrap.dedent(script)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        try:
            process.stdout.readline()
            with pytest.raises(subprocess.TimeoutExpired):
                process.wait(1)
            process.send_signal(signal.SIGINT)
            assert b"KeyboardInterrupt" in process.communicate(timeout=60)[1]
        finally:
            process.kill()


def test_the_functions_and_the_command_line_do_not_import_scikit_learn():
    check = """
    import sys, steadfit.cli
    assert steadfit.cli.run(["compare"]) == 0
    assert "sklearn" not in sys.modules
    """
    assert "Huber" in python(EVERY_CALL + check)


def test_a_second_process_compiles_nothing():
    python(EVERY_CALL + EVERY_FIT)
    listen = """
    from numba.core import event
    recorder = event.RecordingListener()
    event.register("numba:compile", recorder)
    """
    assert python(listen + EVERY_CALL + EVERY_FIT + "    print(len(recorder.buffer))") == "0\n"


def test_a_failed_fit_leaves_the_model_as_it_was():
    X = np.arange(30.0).reshape(10, 3) ** 2
    for model in steadfit.HuberRegressor(), steadfit.LocalRegressor():
        expected = model.fit(X[:, :1], X[:, 1]).predict(X[:, :1])
        with pytest.raises(ValueError, match="NaN"):
            model.fit(X * np.nan, X[:, 1])
        assert_array_equal(model.predict(X[:, :1]), expected)
