"""How a case is timed, weighed and checked. A case returns one row of a table, as text cells."""

import time
import tracemalloc
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

ROUNDS = 3
BURST_SECONDS = 0.15  # Long enough for the last contender's spinning threads to fall asleep.
BUDGET_SECONDS = 2.0  # A rival that has used this much sits out the remaining rounds.


class Unavailable(Exception):
    """A rival is not installed."""


class Disagreement(Exception):
    """Two answers that should match do not."""


class Case(NamedTuple):
    """A row of a table: `measure(run, *arguments)` gives its cells."""

    table: str
    work: str
    measure: Callable[..., dict[str, str]]
    arguments: tuple = ()

    @property
    def name(self):
        return f"{self.table}: {self.work}"


class SelfTimed(NamedTuple):
    """The result of a contender that holds its own clock, as another process does."""

    answer: Any
    seconds: float


@dataclass(frozen=True)
class Run:
    """What a case gets: whether this is only a check of the answers, and an empty folder."""

    check: bool
    folder: Path

    def size(self, full, reduced=2000):
        return min(full, reduced) if self.check else full

    def time(self, ours, *others):
        """Each contender's answer, and its best time in seconds (None in a check).

        Our first call may compile, so it only warms up. A slow rival's first call is its only one.
        """
        if self.check:
            results = [contender() for contender in (ours, *others)]
            return [r.answer if isinstance(r, SelfTimed) else r for r in results], None
        contenders = ours, *others
        answers, best = map(list, zip(*map(_call, contenders), strict=True))
        best[0], spent = np.inf, [0.0, *best[1:]]
        for _ in range(ROUNDS):
            for i, contender in enumerate(contenders):
                start = time.perf_counter()
                if spent[i] < BUDGET_SECONDS * (3 if i == 0 else 1):
                    while time.perf_counter() - start < BURST_SECONDS:
                        best[i] = min(best[i], _call(contender).seconds)
                spent[i] += time.perf_counter() - start
        return answers, best

    def race(self, ours, rivals, *, target=1.0, within=None, reference=None, read=np.asarray):
        """The row for `ours` against the fastest of `rivals`, a dict of callables by name.

        `target` is the speed-up wanted, if any. What `read` takes from our answer must be `within`
        a relative gap of each rival's, or of `reference()` where the rival is not to be trusted.
        Without `within`, the rivals do neighbouring work and our answer need only be finite.
        """
        (answer, *theirs), seconds = self.time(ours, *rivals.values())
        answer = read(answer)
        if not np.isfinite(answer).all():
            raise Disagreement("our answer is not finite")
        gaps = [] if within is None else [gap(answer, read(other)) for other in theirs]
        require(gap(answer, reference()) if reference else np.max(gaps, initial=0), within or 0)
        if seconds is None:
            return {"Gap": ", ".join(f"{value:.0e}" for value in gaps) or "different work"}
        fastest = int(np.argmin(seconds[1:]))
        speed_up = seconds[1 + fastest] / seconds[0]
        return {
            "steadfit": duration(seconds[0]),
            "Against": list(rivals)[fastest],
            "Its time": duration(seconds[1 + fastest]),
            "Gap": f"{gaps[fastest]:.0e}" if gaps else "",
            "Result": _ratio(speed_up),
            "Target": "" if target is None else _ratio(target),
            "Met": "" if target is None else verdict(speed_up >= target),
        }

    def limit(self, measured, limit, unit):
        """The row for a figure that must not exceed `limit`."""
        if self.check:
            return {"Ran": "yes"}
        return {
            "Measured": f"{figure(measured)} {unit}",
            "Target": f"at most {figure(limit)} {unit}",
            "Met": verdict(measured <= limit),
        }


def _call(contender):
    start = time.perf_counter()
    result = contender()
    seconds = time.perf_counter() - start
    return result if isinstance(result, SelfTimed) else SelfTimed(result, seconds)


def peak_bytes(work):
    """The most memory that `work()` holds at once, as NumPy, Numba and Python allocate it."""
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def gap(ours, theirs):
    """The largest difference between two answers, as a share of their largest value."""
    ours, theirs = np.ravel(ours), np.ravel(theirs)
    if ours.shape != theirs.shape:
        raise Disagreement(f"the answers have {ours.size} and {theirs.size} values")
    return float(np.abs(ours - theirs).max() / np.abs(theirs).max())


def require(found, within):
    if not found <= within:
        raise Disagreement(f"the answers differ by {found:.1e}, more than {within:.0e}")


def verdict(met):
    return "yes" if met else "**no**"


def figure(value):
    """Three significant digits, without an exponent."""
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def duration(seconds):
    scale, unit = (1, "s") if seconds >= 1 else (1e3, "ms") if seconds >= 1e-3 else (1e6, "µs")
    return f"{figure(seconds * scale)} {unit}"


def _ratio(speed_up):
    return f"{figure(speed_up)}× as fast" if speed_up >= 1 else f"{figure(1 / speed_up)}× as long"
