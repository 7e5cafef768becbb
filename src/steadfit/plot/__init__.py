"""Pictures of fits, drawn on a Matplotlib `Axes`.

Each function takes the `Axes` as `ax`, or makes a new pyplot figure, and returns it. Colours come
from the style in force. Many points are drawn as one real point per small cell of the picture,
shaded by how many it stands for, so the dense parts keep their shape and no stray point is lost.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
