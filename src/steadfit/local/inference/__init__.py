"""From a smoother's residuals to its noise, bands, diagnostics and summary."""
