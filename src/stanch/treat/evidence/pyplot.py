"""Finds code that acts on pyplot's current figure without having made one."""

import ast

from stanch.treat.evidence.code import Code, called_name
from stanch.treat.evidence.project import Project

MAKES_FIGURE = ("figure", "subplots", "subplot_mosaic")
_NEEDS_NO_FIGURE = {
    "switch_backend",
    "use",
    "rc",
    "update",
    "close",
    "get_cmap",
    "imread",
    "imsave",
}
_NEEDS_NO_FIGURE |= {"ioff", "set_theme", "set_style", "color_palette"}
_DRAWING = ("matplotlib.pyplot.", "pylab.", "seaborn.")


def _makes_new(node: ast.AST) -> bool:
    """With a number or a name, it gives an earlier figure back."""
    return (
        isinstance(node, ast.Call)
        and called_name(node) in MAKES_FIGURE
        and not (called_name(node) == "figure" and node.args)
        and all(keyword.arg != "num" for keyword in node.keywords)
    )


def _follows_new_figure(code: Code, node: ast.AST) -> bool:
    """Whether every way to it within its function has made one."""
    for above in code.ancestors(node):
        for block in (getattr(above, name, None) for name in ("body", "orelse", "finalbody")):
            earlier = (
                block[: block.index(node)] if isinstance(block, list) and node in block else []
            )
            plain = [each for each in earlier if isinstance(each, ast.Expr | ast.Assign)]
            if any(_makes_new(part) for each in plain for part in ast.walk(each)):
                return True
        if isinstance(above, ast.FunctionDef | ast.Lambda):
            break
        node = above
    return False


def where_closed_figure_is_missed(project: Project) -> str | None:
    for code in project.files:
        for call in code.all(ast.Call):
            name = called_name(call)
            if not (code.dotted(call.func) or code.imports.get("*", "")).startswith(_DRAWING):
                continue
            if name in ("show", "get_fignums"):
                return code.place(call)
            needs_one = name not in _NEEDS_NO_FIGURE and not _makes_new(call)
            if needs_one and (name == "figure" or not _follows_new_figure(code, call)):
                return code.place(call)
    return None
