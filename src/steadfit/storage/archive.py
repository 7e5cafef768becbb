"""The container: an `.npz` of plain arrays, and a JSON manifest that says where each belongs.

Nothing in it names code. A named tuple is rebuilt only from the classes that the caller lists.
"""

import json
import os
import zipfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from typing import Any

import numpy as np

from steadfit._base.errors import InputError
from steadfit.storage.atomic import replacing

FORMAT = 1
_MANIFEST = "steadfit"
_MOST_INFLATION = 50  # Our own files are not compressed, but one may have been packed again.

File = str | os.PathLike[str]
ArrayReader = Callable[[str], np.ndarray]


def pack(value: Any, arrays: dict[str, np.ndarray], key: str) -> Any:
    """`value` as JSON, with each array put into `arrays` under a name that starts with `key`."""
    if isinstance(value, np.generic):
        return value.item()
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if hasattr(value, "_asdict"):
        fields = {k: pack(v, arrays, f"{key}.{k}") for k, v in value._asdict().items()}
        return {"record": type(value).__name__, "fields": fields}
    if isinstance(value, list | tuple):
        return [pack(item, arrays, f"{key}.{index}") for index, item in enumerate(value)]
    array = np.asarray(value)
    if array.dtype.kind in "OU" and array.ndim == 1 and all(isinstance(v, str) for v in array):
        return {"strings": array.tolist()}
    if array.dtype.kind not in "biuf":
        raise TypeError(f"{key} is a {type(value).__name__}, which a model file cannot hold.")
    arrays[key] = array
    return {"array": key}


def unpack(value: Any, read: ArrayReader, records: Mapping[str, type]) -> Any:
    """The reverse of `pack`."""
    if isinstance(value, list):
        return [unpack(item, read, records) for item in value]
    if not isinstance(value, dict):
        return value
    if "array" in value:
        return read(value["array"])
    if "strings" in value:
        return np.array([str(item) for item in value["strings"]], dtype=object)
    fields = {name: unpack(item, read, records) for name, item in value["fields"].items()}
    return records[value["record"]](**fields)


def write(path: File, manifest: dict[str, Any], arrays: dict[str, Any]) -> None:
    """Write the file under exactly the name `path`."""
    text = json.dumps({"format": FORMAT, **manifest})
    members: dict[str, Any] = {_MANIFEST: np.frombuffer(text.encode(), np.uint8), **arrays}
    with replacing(path) as stream:
        np.savez(stream, **members)


@contextmanager
def opened(path: File) -> Iterator[tuple[dict[str, Any], ArrayReader]]:
    """The manifest and a reader of arrays. Any failure within means that the file is damaged."""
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
            is_newer = manifest["format"] > FORMAT
        if is_newer:
            raise InputError(
                f"{name} has format {manifest['format']}, from a newer steadfit, and this one "
                f"reads up to format {FORMAT}: upgrade steadfit."
            )
        with _blaming(name):
            yield manifest, read


@contextmanager
def _blaming(name: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # A stranger's bytes can fail in any way.
        cause = f"unknown or missing entry {error}" if isinstance(error, KeyError) else str(error)
        cause = "it is cut short or corrupt" if isinstance(error, zipfile.BadZipFile) else cause
        raise InputError(f"{name} is a damaged model file: {cause[:200].rstrip('.')}.") from None
