"""What a local regression settled on, and how well it fits."""

from typing import NamedTuple

import numpy as np

from steadfit._base.inputs import Floats
from steadfit._base.text import count


class LocalSummary(NamedTuple):
    """Print it, or read its fields.

    `freedom` is the trace of the hat matrix. `r_squared` and `scale`, the residuals' deviation,
    count each row by its sample weight and its robustness weight. R² is NaN for a constant y.
    """

    n_rows: int
    span: float | None
    bandwidth: float | Floats | None
    degree: int
    kernel: str
    r_squared: float
    freedom: float
    scale: float
    notes: list[str]

    def __str__(self) -> str:
        width = f"span {self.span:.4g}" if self.span else "bandwidth "
        if self.bandwidth is not None:
            width += ", ".join(f"{value:.4g}" for value in np.atleast_1d(self.bandwidth))
        figures = [f"{self.freedom:.1f} degrees of freedom"]
        figures += [f"scale {self.scale:.4g}"] * bool(np.isfinite(self.scale))
        figures += [f"R-squared {self.r_squared:.3f}"] * bool(np.isfinite(self.r_squared))
        return "\n".join(
            [
                f"Local regression on {count(self.n_rows, 'row')}",
                f"{width}, degree {self.degree}, {self.kernel} kernel",
                ", ".join(figures),
                *(f"Note: {note}" for note in self.notes),
            ]
        )


def goodness(y: Floats, fit: Floats, weights: Floats, leverage: Floats) -> tuple[float, float]:
    """R² and the scale."""
    y, fit, weights, leverage = (part[weights > 0] for part in (y, fit, weights, leverage))
    centred = y - np.average(y, weights=weights)
    size = float(np.abs(centred).max())
    if y.min() == y.max():
        return np.nan, 0.0
    left, total = ((y - fit) / size) ** 2 @ weights, (centred / size) ** 2 @ weights
    spare = weights @ (1 - leverage)
    return float(1 - left / total), size * float(np.sqrt(left / spare)) if spare > 1e-6 else np.nan
