"""Geographically weighted regression: coefficients that vary from place to place."""
