"""From the caller's coordinates to the points between which the engines take distances."""

from typing import NamedTuple, Self

import numpy as np

from steadfit._base.errors import InputError
from steadfit._base.inputs import Floats
from steadfit.local.smoothing.metric import power_of_two

METRICS = ("euclidean", "haversine")
EARTH_RADIUS = 6371.0  # The mean, in kilometres.


class Geometry(NamedTuple):
    """A distance between points is `factor` times the caller's."""

    is_sphere: bool
    factor: float

    @classmethod
    def of(cls, places: Floats, metric: str) -> Self:
        """The geometry for training places of shape (rows, coordinates)."""
        if metric == "euclidean":
            return cls(False, power_of_two(places - places[0]))
        if places.shape[1] != 2:
            raise InputError('metric="haversine" needs two coordinates: longitude, then latitude.')
        return cls(True, 1 / EARTH_RADIUS)

    def points(self, places: Floats) -> Floats:
        """On a sphere they are unit vectors, to which the date line and the poles are no edge."""
        if not self.is_sphere:
            return places * self.factor
        for values, name, most in zip(places.T, ("longitude", "latitude"), (360, 90), strict=True):
            if len(wild := values[np.abs(values) > most]):
                raise InputError(
                    'metric="haversine" takes longitude, then latitude, in degrees, and '
                    f"{wild[0]:g} is no {name}."
                )
        longitude, latitude = np.radians(places[:, 0] % 360), np.radians(places[:, 1])
        across = np.cos(latitude)
        return np.column_stack(
            [across * np.cos(longitude), across * np.sin(longitude), np.sin(latitude)]
        )
