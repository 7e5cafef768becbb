"""Linear regression: weighted ridge, Huber and MM."""
