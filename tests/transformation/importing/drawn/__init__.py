"""Draws single nodes. Importing a module of makers enters them in `MAKERS`."""

from tests.transformation.importing.drawn import computing, moving, quantized
from tests.transformation.importing.drawn.draw import CONTRIB, MAKERS, Draw

__all__ = ["CONTRIB", "MAKERS", "Draw", "computing", "moving", "quantized"]
