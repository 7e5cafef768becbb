"""The container: an `.npz` of plain arrays, and a JSON manifest that says where each belongs."""

import json
import os
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import numpy as np

from steadfit._base.errors import InputError
from steadfit.storage.atomic import replacing
from steadfit.storage.fields import Whole

FORMAT = 2
_MANIFEST = "steadfit"
_MOST_INFLATION = 50  # Our own files are not compressed, but one may have been packed again.

File = str | os.PathLike[str]


def write(path: File, manifest: dict[str, Any]) -> None:
    """Write the file under exactly the name `path`. Each array in `manifest` becomes a member."""
    arrays: dict[str, Any] = {}
    packed = {key: _pack(value, arrays, key) for key, value in manifest.items()}
    text = json.dumps({"format": FORMAT, **packed})
    members: dict[str, Any] = {_MANIFEST: np.frombuffer(text.encode(), np.uint8), **arrays}
    with replacing(path) as stream:
        np.savez(stream, **members)


def _pack(value: Any, arrays: dict[str, Any], key: str) -> Any:
    if isinstance(value, np.generic):
        return value.item()
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, dict):
        return {name: _pack(item, arrays, f"{key}.{name}") for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [_pack(item, arrays, f"{key}.{index}") for index, item in enumerate(value)]
    array = np.asarray(value)
    if array.dtype.kind in "OU" and array.ndim == 1 and all(isinstance(v, str) for v in array):
        return array.tolist()
    if array.dtype.kind not in "biuf":
        raise TypeError(f"{key} is a {type(value).__name__}, which a model file cannot hold.")
    arrays[key] = array
    return {"array": key}


def _unpack(value: Any, read: Callable[[str], np.ndarray]) -> Any:
    if isinstance(value, list):
        return [_unpack(item, read) for item in value]
    if not isinstance(value, dict):
        return value
    if value.keys() == {"array"}:
        return read(value["array"])
    return {name: _unpack(item, read) for name, item in value.items()}


@contextmanager
def opened(path: File) -> Iterator[dict[str, Any]]:
    """The manifest, with its arrays in place. Any failure within means that the file is damaged."""
    name = os.fspath(path)
    foreign = InputError(f"{name} is not a steadfit model file.")
    with open(path, "rb") as stream:
        if stream.read(2) != b"PK":
            raise foreign
        with _blaming(name):
            archive = zipfile.ZipFile(stream)
        if f"{_MANIFEST}.npy" not in archive.namelist():
            raise foreign

        @cache
        def read(key: str) -> np.ndarray:
            with archive.open(f"{key}.npy") as member:
                array: np.ndarray = np.lib.format.read_array(member, allow_pickle=False)
                if member.read(1) or array.dtype.kind not in "biuf":  # The end checks the CRC.
                    raise InputError(f"{key} is not an array of numbers")
            return array.astype(array.dtype.newbyteorder("="), copy=False)

        with _blaming(name):
            room = _MOST_INFLATION * os.fstat(stream.fileno()).st_size + (1 << 20)
            if sum(member.file_size for member in archive.infolist()) > room:
                raise InputError("it unpacks to far more than its own size")
            manifest = json.loads(read(_MANIFEST).tobytes())
            is_newer = Whole(1).read(manifest["format"], "format", {}) > FORMAT
        if is_newer:
            raise InputError(
                f"{name} has format {manifest['format']}, from a newer steadfit, and this one "
                f"reads up to format {FORMAT}: upgrade steadfit."
            )
        with _blaming(name):
            yield _unpack(manifest, read)


@contextmanager
def _blaming(name: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # A stranger's bytes can fail in any way.
        cause = f"unknown or missing entry {error}" if isinstance(error, KeyError) else str(error)
        cause = "it is cut short or corrupt" if isinstance(error, zipfile.BadZipFile) else cause
        raise InputError(f"{name} is a damaged model file: {cause[:200].rstrip('.')}.") from None
