"""Saves the picture that `--plot` asks for."""

from pathlib import Path
from typing import Any

from steadfit.storage.atomic import replacing


def save_figure(figure: Any, file: str) -> None:
    """Write the whole file or none of it, in the format that its suffix names, or else PNG."""
    with replacing(file) as stream:
        figure.savefig(stream, format=Path(file).suffix[1:].lower() or "png", dpi=150)
