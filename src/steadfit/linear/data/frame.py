"""The earlier name of `coordinates`."""

from steadfit.linear.data.coordinates import choose_coordinates as choose_frame  # noqa: F401
