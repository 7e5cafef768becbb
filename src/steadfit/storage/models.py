"""Model files: one versioned `.npz` of arrays and JSON, with no pickle."""

from collections.abc import Sequence
from importlib import import_module
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

import steadfit
from steadfit.registry import MODELS, Entry, as_estimator, entry_of
from steadfit.storage import archive, format1
from steadfit.storage.fields import ListOf, Maybe, Text, Whole

if TYPE_CHECKING:
    from steadfit.frames.encoding import Encoding


class Saved(NamedTuple):
    """What a file holds."""

    model: Any  #: The plain model.
    encoding: "Encoding | None"
    notes: Sequence[str] = ()
    left_out: np.ndarray | None = None


def save(model: Any, path: archive.File) -> None:
    """Write a fitted model to one file, whole or not at all.

    The file of a `LocalRegressor` or a `GWRegressor` contains its training rows.

    Parameters
    ----------
    model : a Fit, or any of steadfit's estimators
    path : str or path
        Used as it is: no extension is added.
    """
    encoding, of_table = getattr(model, "encoding_", None), {}
    if encoding is not None and isinstance(model, steadfit.Fit):
        model, of_table = model.model, {"notes": model.notes, "left_out": model.left_out}
    entry = entry_of(model)
    if entry is None:
        raise TypeError(
            f"save takes a Fit or one of steadfit's estimators, not {type(model).__name__}."
        )
    model._require_fitted()
    settings = model._settings()
    if isinstance(settings.get("random_state"), np.random.RandomState | np.random.Generator):
        settings["random_state"] = None  # It has been used up, and prediction draws nothing.
    names = list(model.feature_names_in_) if hasattr(model, "feature_names_in_") else None
    manifest = {
        "written_by": steadfit.__version__,
        "model": entry.name,
        "settings": settings,
        "features": model.n_features_in_,
        "feature_names": names,
        "fitted": _schema(entry.schema).export(model),
    }
    # A model that was fitted again on other columns has outlived its encoding.
    if encoding is not None and encoding.features == names:
        manifest["encoding"] = _schema("encoding").export(encoding) | of_table
    archive.write(path, manifest)


def load(path: archive.File) -> Any:
    """Read a model that `save` or `steadfit fit --save` wrote. No code in the file is run.

    Parameters
    ----------
    path : str or path

    Returns
    -------
    Fit, or an estimator
        A fit by a formula is a `Fit`, and any other is its estimator. One from ``--y`` has
        `encoding_` too, whose `transform` turns a table into the features that `predict` takes.

    Raises
    ------
    ValueError
        If the file is of another kind, damaged, inconsistent or from a newer steadfit.
    """
    model, encoding, *_ = saved = read_model(path)
    if encoding is not None and encoding.formula is not None:
        return steadfit.Fit(model, encoding, saved.notes, saved.left_out)
    estimator = as_estimator(model)
    if encoding is not None:
        estimator.encoding_ = encoding
    return estimator


def read_model(path: archive.File) -> Saved:
    """A file's contents, without scikit-learn."""
    with archive.opened(path) as manifest:
        manifest = format1.migrate(manifest) if manifest["format"] == 1 else manifest
        model, saved = _restore(MODELS[manifest["model"]], manifest), manifest.get("encoding")
        if saved is None:
            return Saved(model, None)
        schema = _schema("encoding")
        saved = schema.SCHEMA.read(saved, "encoding", {})
        encoding = schema.restore(saved, list(model.feature_names_in_))
        return Saved(model, encoding, saved["notes"], saved["left_out"])


def _restore(entry: Entry, manifest: dict[str, Any]) -> Any:
    model, schema = entry.model(**manifest["settings"]), _schema(entry.schema)
    model.n_features_in_ = Whole(1).read(manifest["features"], "features", {})
    sizes = {"features": model.n_features_in_}
    names = Maybe(ListOf(Text(), "features")).read(
        manifest["feature_names"], "feature_names", sizes
    )
    if names is not None:
        model.feature_names_in_ = np.array(names, dtype=object)
    schema.restore(model, schema.SCHEMA.read(manifest["fitted"], "fitted", sizes))
    return model


def _schema(name: str) -> Any:
    """Each is imported when it is needed, as it brings its model's code with it."""
    return import_module(f"steadfit.storage.schemas.{name}")
