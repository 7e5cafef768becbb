"""Model files: one versioned `.npz` of arrays and JSON, with no pickle."""

from collections.abc import Mapping
from typing import Any

import numpy as np

import steadfit
from steadfit._base.errors import InputError
from steadfit._base.model import Model
from steadfit.linear.huber import Huber
from steadfit.linear.mm import MM
from steadfit.local.model import Local
from steadfit.storage import archive

#: Each estimator's name in a file, and the model beneath it.
MODELS: dict[str, type[Model]] = {
    "HuberRegressor": Huber,
    "MMRegressor": MM,
    "LocalRegressor": Local,
}


def save(model: Any, path: archive.File) -> None:
    """Write a fitted model to one file, whole or not at all.

    The file of a `LocalRegressor` contains its training rows.

    Parameters
    ----------
    model : HuberRegressor, MMRegressor or LocalRegressor
    path : str or path
        Used as it is: no extension is added.
    """
    kind = next((name for name, base in MODELS.items() if isinstance(model, base)), None)
    if kind is None or not type(model).__module__.startswith("steadfit."):  # No subclass.
        raise TypeError(f"save takes steadfit's {', '.join(MODELS)}, not {type(model).__name__}.")
    model._require_fitted()
    settings = model._settings()
    if isinstance(settings.get("random_state"), np.random.RandomState | np.random.Generator):
        settings["random_state"] = None  # It has been used up, and prediction draws nothing.

    arrays: dict[str, np.ndarray] = {}
    names = [*model._fitted, "n_features_in_", "feature_names_in_"]
    fitted = {name: getattr(model, name) for name in names if hasattr(model, name)}
    manifest = {
        "written_by": steadfit.__version__,
        "model": kind,
        "settings": {k: archive.pack(v, arrays, f"settings.{k}") for k, v in settings.items()},
        "fitted": {k: archive.pack(v, arrays, k) for k, v in fitted.items()},
    }
    encoding = getattr(model, "encoding_", None)
    # A model that was fitted again on other columns has outlived its encoding.
    if encoding is not None and encoding.features == list(fitted.get("feature_names_in_", [])):
        manifest["encoding"] = encoding.to_json()
    archive.write(path, manifest, arrays)


def load(path: archive.File) -> Any:
    """Read a model that `save` or `steadfit fit --save` wrote. No code in the file is run.

    Parameters
    ----------
    path : str or path

    Returns
    -------
    HuberRegressor, MMRegressor or LocalRegressor
        One from the command line also has `encoding_`, whose `transform` turns a data frame with
        categories and dates into the features that `predict` takes.

    Raises
    ------
    ValueError
        If the file is of another kind, damaged, inconsistent or from a newer steadfit.
    """
    return read_model(path, {name: getattr(steadfit, name) for name in MODELS})


def read_model(path: archive.File, kinds: Mapping[str, Any] = MODELS) -> Any:
    """The model in a file, as an instance of the class that `kinds` gives for its name."""
    with archive.opened(path) as (manifest, read):
        kind = kinds[manifest["model"]]
        records = {record.__name__: record for record in kind._records}
        settings, fitted = manifest["settings"], manifest["fitted"]
        model = kind(**{name: archive.unpack(v, read, {}) for name, v in settings.items()})
        for name in [*kind._fitted, "n_features_in_", *fitted.keys() & {"feature_names_in_"}]:
            setattr(model, name, archive.unpack(fitted[name], read, records))
        if "encoding" in manifest:
            from steadfit.frames.encoding import Encoding  # Polars is slow to import.

            model.encoding_ = Encoding.from_json(manifest["encoding"])
            if model.encoding_.features != list(model.feature_names_in_):
                raise InputError("its encoding does not give the model's features")
        model._check_fitted()
    return model
