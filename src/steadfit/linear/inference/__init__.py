"""From a fit to its standard errors, tests, diagnostics and summary."""
