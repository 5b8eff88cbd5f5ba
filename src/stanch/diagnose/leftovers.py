"""How to be rid of what a notebook keeps unasked. probe/inspectors/interface.py has the names."""

_REMEDIES = {
    "the output cache": "Empty it with `%reset -f out`. A line that ends in `;` is not kept.",
    "the last error's traceback": "Run `1/0`, which takes its place, and then `gc.collect()`.",
    "open figures": 'Close them with `plt.close("all")`, and each new one once it is saved.',
    "an old model, kept by its optimizer": "Make {path} anew for the present model, or delete it.",
}


def remedy_for(role: str | None, path: str | None) -> str | None:
    name = (path or "the optimizer").removeprefix("global ")
    return _REMEDIES[role].format(path=name) if role in _REMEDIES else None
