"""R's rivals. The clock runs inside R, so neither its start nor the hand-over of data counts."""

import shutil
import subprocess

import numpy as np

from benchmarks.harness import BURST_SECONDS, SelfTimed, Unavailable

SCRIPT = """
set.seed(0)
data <- matrix(readBin("data.bin", "double", {size}), ncol = {columns}, byrow = TRUE)
work <- function(X, y) {{ {body} }}
first <- seq_len(min(nrow(data), 500))
invisible(work(data[first, -1, drop = FALSE], data[first, 1])) # Loads the packages.
X <- data[, -1, drop = FALSE]
y <- data[, 1]
seconds <- Inf
spent <- 0
while (spent < {burst}) {{ # R compiles a function as it is called again, so a short one repeats.
  start <- Sys.time()
  answer <- work(X, y)
  took <- as.double(Sys.time() - start, units = "secs")
  seconds <- min(seconds, took)
  spent <- spent + took
}}
writeBin(c(seconds, as.double(answer)), "answer.bin")
"""


def _evaluate(code, folder=None):
    command = ["Rscript", "--vanilla", "-e", code]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True)


def versions():
    if not shutil.which("Rscript"):
        return []
    code = """cat(paste("R", getRversion()), sep = "\\n")
    for (p in c("MASS", "robustbase", "quantreg", "conquer", "mgcv", "KernSmooth"))
        try(cat(paste(p, packageVersion(p)), sep = "\\n"))"""
    return _evaluate(code).stdout.splitlines()


def contender(run, X, y, body, package="stats"):
    if not shutil.which("Rscript") or _evaluate(f"library({package})").returncode:
        raise Unavailable(f"needs R with {package}")
    data = np.column_stack([y, X])
    data.tofile(run.folder / "data.bin")
    script = SCRIPT.format(size=data.size, columns=data.shape[1], body=body, burst=BURST_SECONDS)

    def call():
        done = _evaluate(script, run.folder)
        if done.returncode:
            raise RuntimeError(done.stderr)
        result = np.fromfile(run.folder / "answer.bin")
        return SelfTimed(result[1:], result[0])

    return call


def rlm(run, X, y):
    return {"R `rlm`": contender(run, X, y, "coef(MASS::rlm(cbind(1, X), y))", "MASS")}


def lmrob(run, X, y):
    body = "coef(robustbase::lmrob(y ~ X))"
    return {"R `lmrob`": contender(run, X, y, body, "robustbase")}


def loess_band(run, X, y, span):
    body = f"band <- predict(loess(y ~ X, span = {span}), se = TRUE); c(band$fit, band$se.fit)"
    return {"R `loess`": contender(run, X, y, body)}


def loess_surface(run, X, y, span):
    body = f'fitted(loess(y ~ X, span = {span}, normalize = FALSE, statistics = "none"))'
    return {"R `loess`": contender(run, X, y, body)}
