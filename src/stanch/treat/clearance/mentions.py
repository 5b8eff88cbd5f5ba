"""Finds every place in the job's code that can get at a variable."""

import ast
import builtins
from functools import cached_property
from pathlib import Path

from stanch.treat.evidence.code import Variable
from stanch.treat.evidence.project import Project, Use

# These names give access to a variable without naming it: to any variable, to a module's, or to
# those of the current scope.
_REACHES_ANY = {
    *("_getframe", "currentframe", "f_locals", "f_globals", "getargvalues", "getclosurevars"),
    *("__globals__", "__closure__", "__defaults__", "__kwdefaults__", "__builtins__", "builtins"),
    *("get_objects", "get_referrers", "get_referents", "getrefcount", "dump_session"),
    *("__subclasses__", "signature", "getfullargspec"),
}
_REACHES_MODULES = {"sys.modules", "import_module", "__import__", "runpy", "getmodule"}
_REACHES_MODULES |= {"exec_module", "load_module", "reload"}
_REACHES_ITS_SCOPE = ("locals", "globals", "vars", "eval", "exec")
_NAMING_FIELDS = ("id", "attr", "name", "asname", "module", "arg", "rest")
_LONGEST_QUOTE = 60


class Doubt(Exception):
    """The code cannot be shown to be harmless. The message says where and why."""

    def __init__(self, use: Use, problem: str) -> None:
        text = ast.unparse(use.node).partition("\n")[0]
        text = text if len(text) <= _LONGEST_QUOTE else f"{text[: _LONGEST_QUOTE - 3]}..."
        super().__init__(f"`{text}` at {use.code.place(use.node)} {problem}.")


def is_read(node: ast.AST) -> bool:
    return isinstance(getattr(node, "ctx", None), ast.Load)


class Mentions:
    def __init__(self, project: Project) -> None:
        self.project = project
        self._mentions: dict[Variable, list[Use]] = {}

    @cached_property
    def _words(self) -> dict[str, list[Use]]:
        """Map each name, attribute, parameter, import and definition to where it occurs."""
        found: dict[str, list[Use]] = {}
        for code in self.project.files:
            for node in code.all(ast.AST):
                fields = () if isinstance(node, ast.keyword) else _NAMING_FIELDS
                own = (getattr(node, field, None) for field in fields)
                words = {part for word in own if isinstance(word, str) for part in word.split(".")}
                if words & {
                    "modules",
                    "checkpoint",
                    "path",
                }:  # These words are too common alone, so the dotted name is indexed too.
                    words.add(code.dotted(node))
                for word in words:
                    found.setdefault(word, []).append(Use(code, node))
        return found

    def has(self, word: str) -> bool:
        return word in self._words

    def forbid(self, words: set[str], problem: str) -> None:
        for word in sorted(words & self._words.keys()):
            raise Doubt(self._words[word][0], problem)

    def _attributes_set(self, name: str) -> list[Use]:
        uses = self._words.get(name, [])
        return [
            use for use in uses if isinstance(use.node, ast.Attribute) and not is_read(use.node)
        ]

    def is_member(self, name: str) -> bool:
        """Return whether the job's code gives any object a method or attribute of that name."""
        return bool(self.binders(Variable(None, name)) or self._attributes_set(name))

    def library_name(self, use: Use) -> str:
        """Return a name like `numpy.mean` or `builtins.sum`, or "" if the job may define it."""
        code, node = use
        if self.project.is_of_library(use):
            dotted = code.dotted(node)
            replaced = self._attributes_set(dotted.rpartition(".")[2])
            return "" if any(at.dotted(each) == dotted for at, each in replaced) else dotted
        if isinstance(node, ast.Name) and hasattr(builtins, node.id):
            is_imported = {node.id, "*"} & code.imports.keys()
            is_shadowed = is_imported or self.binders(code.variable(node.id, node))
            return "" if is_shadowed else f"builtins.{node.id}"
        return ""

    def binders(self, variable: Variable) -> list[Use]:
        return [
            Use(code, node)
            for code, node in self._words.get(variable.name, [])
            if node in code.binders.get(variable.name, [])
            and code.variable(variable.name, node) == variable
        ]

    def mentions(self, variable: Variable) -> list[Use]:
        """Return every place that reads or binds the variable. Raise Doubt if one may be hidden."""
        if variable not in self._mentions:
            for use in self._unnamed_ways_to(variable):
                raise Doubt(use, f"may get at `{variable.name}` without naming it")
            found = [*self.project.mentions(variable), *self.binders(variable)]
            self._mentions[variable] = list(dict.fromkeys(found))
        return self._mentions[variable]

    def _unnamed_ways_to(self, variable: Variable) -> list[Use]:
        scope, name = variable
        is_global = isinstance(scope, ast.Module)
        words = _REACHES_ANY | _REACHES_MODULES if is_global else _REACHES_ANY
        found = [use for word in sorted(words) for use in self._words.get(word, [])]
        for word in _REACHES_ITS_SCOPE:
            for code, node in self._words.get(word, []):
                is_imported = is_global and {name, "*"} & code.imports.keys()
                is_near = is_imported or scope in [*code.ancestors(node)]
                is_of_object = word == "vars" and getattr(code.parent(node), "args", None)
                if isinstance(node, ast.Name) and is_near and not is_of_object:
                    found.append(Use(code, node))
        for code, node in self._words.get(name, []):
            is_renamed = is_global and isinstance(node, ast.alias) and node.asname
            # A class's body reads a global until it has bound that name itself.
            is_in_class = (
                scope and isinstance(node, ast.Name) and not code.variable(name, node).scope
            )
            if is_renamed or (is_in_class and is_read(node)) or name.startswith("__"):
                found.append(Use(code, node))
        return found + (self._modules_as_values + self._unread_imports) * is_global

    @cached_property
    def _modules_as_values(self) -> list[Use]:
        """Return the uses of the job's modules as values, as in `getattr(helpers, name)`."""
        paths = [Path(code.path) for code in self.project.files]
        modules = {"__main__", *(name for path in paths for name in (path.stem, path.parent.name))}
        found = []
        for code in self.project.files:
            imported = [node for node in code.all(ast.Name) if node.id in code.imports]
            for node in (*imported, *code.all(ast.Attribute)):
                own = [what for name, what in code.all_imports if name == getattr(node, "id", "")]
                meanings = own if code.dotted(node).startswith("?") and own else [code.dotted(node)]
                if any(what and what.rpartition(".")[2] in modules for what in meanings):
                    above = code.parent(node)
                    is_opened = not getattr(above, "attr", "__").startswith("__")
                    is_called = getattr(above, "func", None) is node
                    is_opened &= len(set(meanings)) == 1
                    if not (is_opened or is_called or self.project.is_of_library(Use(code, node))):
                        found.append(Use(code, node))
        return found

    @cached_property
    def _unread_imports(self) -> list[Use]:
        """Return late imports, which may load unread code if the job uses `sys.path`."""
        found = []
        for code in self.project.files if self.has("sys.path") else ():
            work = (*code.all(ast.FunctionDef), *code.all(ast.For), *code.all(ast.While))
            first = min((node.lineno for node in work), default=0)
            imports = (*code.all(ast.Import), *code.all(ast.ImportFrom))
            found += [Use(code, node) for node in imports if node.lineno > first]
        return found
