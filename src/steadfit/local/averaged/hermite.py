"""The curve between and beyond the cells: a cubic that never overshoots, and then a line."""

from typing import NamedTuple

import numpy as np

from steadfit._base.inputs import Floats, Integers
from steadfit.local.stacks.arrays import interp, pick, places
from steadfit.local.stacks.branches import PerSeries


def gradient(y: Floats, x: Floats) -> Floats:
    """`np.gradient` of one line of y or more, in a fifth of its time on short arrays."""
    lines, widths = y.reshape(-1, *x.shape), x[1:] - x[:-1]
    chords = (lines[:, 1:] - lines[:, :-1]) / widths
    share = widths[:-1] / (widths[:-1] + widths[1:])
    inner = chords[:, :-1] + share * (chords[:, 1:] - chords[:, :-1])
    return np.concatenate([chords[:, :1], inner, chords[:, -1:]], axis=1).reshape(y.shape)


class Hermite(NamedTuple):
    """Values and slopes at knots. `free` holds the slopes before they were limited."""

    x: Floats
    y: Floats
    tangents: Floats
    free: Floats

    @classmethod
    def through(cls, x: Floats, y: Floats, period: PerSeries | None = None) -> "Hermite":
        """Each slope is a parabola's, limited as Hyman (1983) does so that no gap holds a dive."""
        if period is not None:
            x = np.concatenate([x[-2:] - period, x, x[:2] + period])
            y = np.concatenate([y[-2:], y, y[:2]])
        free = gradient(y, x)
        chords = np.concatenate([free[:1], (y[1:] - y[:-1]) / (x[1:] - x[:-1]), free[-1:]])
        before, after = chords[:-1], chords[1:]
        free[0], free[-1] = 2 * free[0] - free[1], 2 * free[-1] - free[-2]
        steepest = 3 * np.minimum(abs(before), abs(after)) * (before * after > 0)
        return cls(x, y, np.sign(after) * (free * np.sign(after)).clip(0, steepest), free)

    def locate(self, at: Floats) -> tuple[Integers, Floats, Floats]:
        """Each point's interval, its share of the way along, and its distance beyond the knots."""
        inside = at.clip(self.x[0], self.x[-1])
        place = interp(inside, self.x, places(self.x))
        index = np.minimum(place.astype(np.int64), len(self.x) - 2)
        return index, place - index, at - inside

    def values(self, at: Floats) -> Floats:
        """The curve."""
        return self.values_and_slopes(*self.locate(at))[0]

    def values_and_slopes(
        self, index: Integers, t: Floats, beyond: Floats
    ) -> tuple[Floats, Floats]:
        """The curve and its derivative, at points that have been located."""
        widths, rises = self.x[1:] - self.x[:-1], self.y[1:] - self.y[:-1]
        first, last = self.tangents[:-1] * widths, self.tangents[1:] * widths
        terms = self.y, widths, first, 3 * rises - 2 * first - last, first + last - 2 * rises
        start, width, a, b, c = (pick(term, index) for term in terms)
        slopes = (a + t * (2 * b + 3 * t * c)) / width
        return start + t * (a + t * (b + t * c)) + beyond * slopes, slopes

    def doubts(self) -> Floats:
        """How far the slope inside each interval may be off: by what the knots disagree on."""
        chords = (self.y[1:] - self.y[:-1]) / (self.x[1:] - self.x[:-1])
        return np.asarray((abs(self.free[:-1] - chords) + abs(self.free[1:] - chords)) / 4)
