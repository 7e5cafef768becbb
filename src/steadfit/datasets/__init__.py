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
    header, *rows = files(__name__).joinpath("boston.csv").read_text("ascii").splitlines()
    *features, target = header.split(",")
    table = np.loadtxt(rows, delimiter=",")
    return Dataset(table[:, :-1].copy(), table[:, -1].copy(), features, target)
