"""A long series with no gaps and no weights, smoothed exactly with little of the engine's time.

Away from the ends, such a smoother puts the same weights round every time: it is a linear filter.
So the engine fits the series with its middle cut out, which gives the ends. Its response to an
impulse gives the weights, and the FFT applies them to the middle.
"""

from collections.abc import Callable

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from steadfit._base.inputs import Floats

Smooth = Callable[[Floats], Floats]

_LEAST_CUT = 3000  # Values in all the series. Fewer are fitted sooner than a filter is found.
_BLOCK_WIDTHS = 4  # Blocks overlap by the filter's width, so each is at least so many widths long.
_LEAST_BLOCK = 1024


def cut_for(shape: tuple[int, int], reach: int, period: int) -> int:
    """How many values to cut from each series: whole periods, or none if that would save little.

    A fit in the middle reads `reach` values on either side, and one at an end twice as many on one.
    """
    series, n = shape
    cut = (n - 4 * (reach + period)) // period * period
    return cut if 2 * cut >= n and series * cut >= _LEAST_CUT else 0


class Filter:
    """Smooths values of `shape`, given the same smoother for series that are `cut` shorter.

    The result may be longer or shorter than the values, by as much at either end.
    """

    def __init__(self, short: Smooth, shape: tuple[int, int], cut: int, reach: int) -> None:
        series, n = shape
        self._short, self._cut, self._middle = short, cut, (n - cut) // 2
        impulse = np.zeros((series, n - cut))
        impulse[:, self._middle] = 1.0
        response = short(impulse)[0]
        margin = (len(response) - (n - cut)) // 2
        centre, self._edge = self._middle + margin, reach + margin
        weights = response[centre - reach : centre + reach + 1]

        # Overlap and save: each block yields its own length, less the filter's width.
        size = 1 << (min(max(_BLOCK_WIDTHS * len(weights), _LEAST_BLOCK), n) - 1).bit_length()
        self._step, self._count = size - 2 * reach, n - 2 * reach
        self._spectrum = np.fft.rfft(weights, size)
        self._padded = np.zeros((series, -(-self._count // self._step) * self._step + 2 * reach))
        self._blocks = sliding_window_view(self._padded, size, axis=1)[:, :: self._step]

    def __call__(self, values: Floats) -> Floats:
        middle, edge = self._middle, self._edge
        ends = self._short(np.hstack([values[:, :middle], values[:, middle + self._cut :]]))
        self._padded[:, : values.shape[1]] = values
        spectra = np.fft.rfft(self._blocks)
        spectra *= self._spectrum
        inside = np.fft.irfft(spectra)[..., -self._step :].reshape(len(values), -1)
        return np.hstack([ends[:, :edge], inside[:, : self._count], ends[:, -edge:]])
