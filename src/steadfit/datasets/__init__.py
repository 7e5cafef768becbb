"""Data that ships with the package."""

from importlib.resources import files
from typing import NamedTuple

import numpy as np

from steadfit._base.inputs import Floats


class Dataset(NamedTuple):
    """A table's features, its target and their names."""

    data: Floats
    target: Floats
    feature_names: list[str]
    target_name: str


def load_boston() -> Dataset:
    """Boston housing: 13 features of 506 census tracts, and their median home value in $1000s.

    The `B` column is derived from the share of Black residents, on the assumption that racial
    segregation raises prices, and scikit-learn dropped the data set for that reason.

    The data is from Harrison and Rubinfeld (1978), "Hedonic housing prices and the demand for
    clean air", through StatLib.

    Returns
    -------
    Dataset
        `data` of shape (506, 13), `target` of shape (506,), `feature_names` and `target_name`.
    """
    (*features, target), table = _read("boston.csv")
    return Dataset(table[:, :-1].copy(), table[:, -1].copy(), features, target)


def load_boston_tracts() -> dict[str, Floats]:
    """The columns of `load_boston`, with each tract's longitude `LON` and latitude `LAT`.

    The coordinates are from Pace and Gilley (1997), "Using the spatial configuration of the data
    to improve estimation", through StatLib and Friedrich Leisch's `BostonHousing2` in the R
    package mlbench.

    Returns
    -------
    dict
        16 arrays of shape (506,) by name, as `steadfit.fit` and data frames take them.
    """
    return {
        name: column.copy()
        for names, table in map(_read, ("boston.csv", "boston_places.csv"))
        for name, column in zip(names, table.T, strict=True)
    }


def load_air_quality() -> dict[str, np.ndarray]:
    """Air quality in New York on the 153 days from May to September 1973, with its gaps.

    The ozone is from the New York State Department of Conservation and the weather from the
    National Weather Service, through Chambers, Cleveland, Kleiner and Tukey (1983) and R's
    `airquality`.

    Returns
    -------
    dict
        `day` (datetime64), `ozone` (parts per billion), `sun` (langleys), `wind` (miles an hour)
        and `temperature` (°F). A missing reading is NaN.
    """
    header, *rows = _lines("air_quality.csv")
    days = np.loadtxt(rows, "M8[D]", delimiter=",", usecols=0)
    readings = np.genfromtxt(rows, delimiter=",")[:, 1:].T.copy()
    return dict(zip(header.split(","), [days, *readings], strict=True))


def _read(name: str) -> tuple[list[str], Floats]:
    header, *rows = _lines(name)
    return header.split(","), np.loadtxt(rows, delimiter=",")


def _lines(name: str) -> list[str]:
    return files(__name__).joinpath(name).read_text("ascii").splitlines()
