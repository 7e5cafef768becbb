"""Sums over rows, for dense, sparse and Dask data. Nothing here knows a particular loss."""
