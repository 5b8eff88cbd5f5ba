"""matplotlib: pyplot keeps each figure until it is closed, and a drawn one keeps its pixels."""

from __future__ import annotations

import sys
from typing import Any

from ..origin import descends_from, namespace_of
from .interface import OPEN_FIGURES, VISIT_ALL, Contents, Inspector, Leftover
from .ipython import shell

_BYTES_A_PIXEL = 4


class Renderers(Inspector):
    visits = VISIT_ALL

    def knows(self, kind: type) -> bool:
        return descends_from(kind, "matplotlib", "RendererAgg") and hasattr(kind, "draw_text")

    def contents(self, item: Any) -> Contents:
        return Contents(opaque=int(item.width * item.height) * _BYTES_A_PIXEL)

    def leftovers(self) -> list[Leftover]:
        """Return a notebook's open figures. In a script they are ordinary data of a library."""
        registry = namespace_of(sys.modules.get("matplotlib._pylab_helpers")).get("Gcf")
        names = {"figs": registry.figs} if registry and shell() else {}
        return [Leftover(OPEN_FIGURES, "matplotlib._pylab_helpers.Gcf.", names)]
