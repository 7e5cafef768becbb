"""Past the exact engine (`tolerance`) and past memory (Dask)."""

import os
import threading
import time
from contextlib import contextmanager, suppress

import dask.dataframe as dd
import numpy as np
import psutil
from distributed import Client, LocalCluster

import steadfit
from benchmarks import data, r, rivals
from benchmarks.harness import Case, Unavailable, duration, figure, require, verdict

TOLERANCE, SPAN, CHECKED = 0.01, 0.3, 2000
WORKERS, WORKER_BYTES, COLUMNS, PARTITION_ROWS = 2, 800e6, 20, 100_000


def cases():
    sizes = [(100_000, layout) for layout in ("Gaussian", "clustered", "skewed")]
    for rows, layout in [*sizes, (1_000_000, "Gaussian")]:
        yield Case("tolerance", f"{rows:,} rows, {layout} X", surface, (rows, layout))
    yield Case("dask", "Huber on Parquet, 20 features", parquet)


def surface(run, rows, layout):
    X, y = data.surface(run.size(rows, 10_000), 2, layout)
    settings = {"span": SPAN, "degree": 2, "metric": "euclidean"}
    model = steadfit.LocalRegressor(tolerance=TOLERANCE, **settings)
    contenders = {"steadfit": lambda: model.fit(X, y).predict(X)}
    with suppress(Unavailable):
        contenders |= r.loess_surface(run, X, y, SPAN)
    contenders |= rivals.fast_loess(X, y, SPAN, 2, exact=False)
    answers, seconds = run.time(*contenders.values())

    # The rows are in random order, so the first ones are a fair sample.
    exact = steadfit.LocalRegressor(**settings).fit(X, y).predict(X[:CHECKED])
    worst = [np.abs(answer[:CHECKED] - exact).max() / y.std() for answer in answers]
    require(worst[0], TOLERANCE)
    row = {}
    for i, name in enumerate(contenders):
        if seconds:
            row[name] = duration(seconds[i])
        row[f"{name}, worst error"] = f"{worst[i]:.2%}"
    if seconds:
        has_r = len(contenders) == 3
        row["Target"] = f"as fast as R, within {TOLERANCE:.0%}"
        row["Met"] = verdict(seconds[0] <= seconds[1]) if has_r else "skipped: needs R"
    return row


@contextmanager
def watch_memory(pids):
    """Yields a list that follows the highest resident size of each process."""
    processes, peaks, done = (
        [psutil.Process(pid) for pid in pids],
        [0] * len(pids),
        threading.Event(),
    )

    def watch():
        while not done.wait(0.02):
            peaks[:] = map(max, peaks, (process.memory_info().rss for process in processes))

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield peaks
    finally:
        done.set()
        watcher.join()


def parquet(run):
    rows, names = run.size(PARTITION_ROWS), data.names(COLUMNS)
    needed = 3 * WORKERS * WORKER_BYTES / (8 * (COLUMNS + 1) * PARTITION_ROWS)
    files = [run.folder / f"{i:04}.parquet" for i in range(run.size(int(needed) + 1, 4))]
    for seed, file in enumerate(files):
        X, y = data.linear(rows, COLUMNS, seed=seed)
        frame = data.CONTAINERS["pandas"](X).assign(y=y)
        frame.to_parquet(file, compression=None, use_dictionary=False)

    log = run.folder / "reads"

    def tally(partition):
        """Logs each read. Being nested, it reaches the workers without this module's imports."""
        with open(log, "ab") as file:
            file.write(b".")
        return partition

    cluster = LocalCluster(
        n_workers=WORKERS,
        threads_per_worker=1,
        memory_limit=int(WORKER_BYTES),
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        local_directory=str(run.folder),
    )
    with cluster, Client(cluster) as client:
        warm = dd.read_parquet(files[:4])
        steadfit.HuberRegressor().fit(warm[names], warm["y"])
        frame = dd.read_parquet(files)
        frame = frame.map_partitions(tally, meta=frame._meta)
        workers = client.run(os.getpid).values()
        before, start = psutil.Process().memory_info().rss, time.perf_counter()
        with watch_memory([None, *workers]) as peaks:
            model = steadfit.HuberRegressor().fit(frame[names], frame["y"])
        seconds = time.perf_counter() - start

    # The data does not fit in memory, so the answer is held to Huber's estimating equations.
    gradient = np.zeros(COLUMNS + 1)
    for seed in range(len(files)):
        X, y = data.linear(rows, COLUMNS, seed=seed)
        scaled = (y - X @ model.coef_ - model.intercept_) / model.scale_
        slopes = np.clip(scaled, -model.epsilon, model.epsilon)
        gradient += np.append(slopes.sum(), slopes @ X) / (rows * len(files))
    require(np.abs(gradient).max(), 1e-7)

    passes = f"{log.stat().st_size / frame.npartitions:.1f}"
    if run.check:
        return {"Passes": passes, "Gradient": f"{np.abs(gradient).max():.0e}"}
    size = sum(file.stat().st_size for file in files)
    return {
        "Data": f"{rows * len(files):,} rows, {figure(size / 1e9)} GB",
        "Workers' limit": f"{WORKERS} × {figure(WORKER_BYTES / 1e6)} MB",
        "Passes": passes,
        "Time": duration(seconds),
        "Worker's peak": f"{figure(max(peaks[1:]) / 1e6)} MB",
        "Client's growth": f"{figure(max(peaks[0] - before, 0) / 1e6)} MB",
        "Target": "3× the combined limit, and within it",
        "Met": verdict(size >= 3 * WORKERS * WORKER_BYTES and max(peaks[1:]) <= WORKER_BYTES),
    }
