"""Local regression: a weighted polynomial fitted afresh at each query."""
