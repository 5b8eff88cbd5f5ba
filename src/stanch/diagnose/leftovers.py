"""Advises how to free what a notebook keeps unasked. probe/inspectors/interface.py names roles."""

import re

_REMEDIES = {
    # IPython's own reset misses the last three results, which it also keeps under hidden names.
    "the output cache": "Drop a result as with `%xdel {name}`, or all but the last three with "
    "`%reset -f out`. The result of a line that ends in `;` is not kept.",
    "the last error's traceback": "Run `1/0`, which takes its place, and then `gc.collect()`.",
    "open figures": 'Close them with `plt.close("all")`, and each new one once it is saved.',
    "an old model, kept by its optimizer": "Make `{name}` anew for the new model, or delete it.",
}


def remedy_for(role: str | None, path: str | None) -> str | None:
    name = re.sub(r"^Out\[(\d+)\].*", r"_\1", (path or "the optimizer").removeprefix("global "))
    return _REMEDIES[role].format(name=name) if role in _REMEDIES else None
