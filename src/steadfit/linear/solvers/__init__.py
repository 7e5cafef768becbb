"""From sums over rows to coefficients."""
