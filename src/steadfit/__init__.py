"""Robust and local regression: exact answers, fast, with honest intervals.

Each name is imported on first use, so a program pays only for what it calls.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
__version__ = "0.2.0"
