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
_SEES_ALL_FIGURES = ("show", "get_fignums", "figure")
_DRAWING = ("matplotlib.pyplot.", "pylab.", "seaborn.")


def _makes_new(node: ast.AST) -> bool:
    """With a number or a name, it gives an earlier figure back."""
    return (
        isinstance(node, ast.Call)
        and called_name(node) in MAKES_FIGURE
        and not (called_name(node) == "figure" and node.args)
        and all(keyword.arg != "num" for keyword in node.keywords)
    )


def _may_switch(project: Project, node: ast.AST) -> bool:
    """Whether it may leave another figure current, and so perhaps one that is now closed."""
    calls = (part for part in ast.walk(node) if isinstance(part, ast.Call))
    return any(_makes_new(call) or project.definitions(called_name(call)) for call in calls)


def _follows_new_figure(project: Project, code: Code, node: ast.AST) -> bool:
    """Whether every way to it within its function has just made one."""
    for above in code.ancestors(node):
        for block in (getattr(above, name, None) for name in ("body", "orelse", "finalbody")):
            is_within = isinstance(block, list) and node in block
            for earlier in reversed(block[: block.index(node)] if block and is_within else []):
                is_plain = isinstance(earlier, ast.Expr | ast.Assign)
                if is_plain and any(map(_makes_new, ast.walk(earlier))):
                    return True
                if not isinstance(earlier, ast.FunctionDef) and _may_switch(project, earlier):
                    return False
        repeats_a_switch = isinstance(above, ast.For | ast.While) and _may_switch(project, above)
        if repeats_a_switch or isinstance(above, ast.FunctionDef | ast.Lambda):
            break
        node = above
    return False


def _needs_current_figure(code: Code, node: ast.AST) -> bool:
    if isinstance(node, ast.Call):
        is_drawing = (code.dotted(node.func) or code.imports.get("*", "")).startswith(_DRAWING)
        return is_drawing and called_name(node) not in _NEEDS_NO_FIGURE and not _makes_new(node)
    # Trackers take the module itself, to mean its current figure.
    is_module = isinstance(node, ast.Name) and f"{code.dotted(node)}." in _DRAWING
    return is_module and not isinstance(code.parent(node), ast.Attribute)


def where_closed_figure_is_missed(project: Project) -> str | None:
    for code in project.files:
        for node in code.all(ast.expr):
            if _needs_current_figure(code, node):
                needs_any = isinstance(node, ast.Call) and called_name(node) in _SEES_ALL_FIGURES
                if needs_any or not _follows_new_figure(project, code, node):
                    return code.place(node)
    return None
