"""Ties source code to live objects, by evaluating its expressions in the copy."""

from __future__ import annotations

import ast
import os
import re
import types
from numbers import Number
from typing import Any, Iterator

from ..heap import roots
from ..heap.iterators import Position
from ..heap.walk import HeapWalk
from ..holders.labels import bound_names, frame_of
from ..inspectors.ipython import text_of_cell
from ..origin import ancestry, class_namespace, is_generated, is_user_file
from .accesses import CALLS, FUNCTIONS, WRAPS, Access, accesses_in, index_of, last_name
from .bytecode import statements_of

UNKNOWN: Any = object()
_LARGEST_SOURCE = 500_000
_CALLS_FOLLOWED = 2
_COUNTER = re.compile(r"(step|epoch|iteration|batch_idx)$")
_HARMLESS_CALL = re.compile(
    r"(len|sum|min|max|int|float|abs|round|range|values|items|time|monotonic|perf_counter)$"
    r"|.*(size|sizeof|length|bytes|count|usage|numel|__len__)$"
)


def _functions_in(node: ast.AST) -> Iterator[ast.FunctionDef | ast.AsyncFunctionDef]:
    for field in ("body", "orelse", "finalbody", "handlers"):
        for statement in getattr(node, field, ()):
            if isinstance(statement, FUNCTIONS):
                yield statement
            yield from _functions_in(statement)


def _flags_in(tree: ast.AST) -> Iterator[tuple[str, ast.expr]]:
    """Yield flags and their tests, from `self.full = n >= N` or `if n >= N: self.full = True`."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Assign) and isinstance(node.value, ast.Compare):
            yield last_name(node.targets[0]), node.value
        elif isinstance(node, ast.If) and isinstance(node.test, ast.Compare):
            for statement in node.body:
                if isinstance(statement, ast.Assign) and vars(statement.value).get("value") is True:
                    yield last_name(statement.targets[0]), node.test


class SourceFile:
    def __init__(self, path: str, as_it_runs: bytes | None, started: float) -> None:
        """A file that has changed since `started` may not be what runs, and is not read."""
        source: str | bytes = ""
        try:
            cell = text_of_cell(path)
            if cell is not None or as_it_runs is not None:
                source = cell or (as_it_runs or b"").decode()
            elif os.stat(path).st_mtime < started:
                with open(path, "rb") as file:
                    source = file.read(_LARGEST_SOURCE + 1)
            self.tree = ast.parse(source if len(source) <= _LARGEST_SOURCE else "")
        except (OSError, SyntaxError, ValueError):
            self.tree = ast.parse("")
        functions = list(_functions_in(self.tree))
        self._by_name: dict[str, list[ast.FunctionDef | ast.AsyncFunctionDef]] = {}
        for function in functions:
            self._by_name.setdefault(function.name, []).append(function)
        self.last_statements: dict[str, ast.stmt | None] = {
            function.name: function.body[-1]
            for function in reversed(functions)
            if isinstance(function.body[-1], ast.Return)
        }
        used = ast.walk(self.tree) if is_user_file(path) else ()
        self.names_used = {last_name(node) for node in used}
        self.flags = dict(_flags_in(self.tree)) if is_user_file(path) else {}

    def take_in(self, code: types.CodeType, body: list[ast.stmt]) -> None:
        """Learn from a function's bytecode what its source would have told."""
        self.names_used.update(code.co_names)
        self.flags.update(flag for statement in body for flag in _flags_in(statement))
        self.last_statements.setdefault(code.co_name, body[-1] if body else None)

    def definition_of(self, code: types.CodeType) -> Any:
        if code.co_name.startswith(("<module>", "<cell line")):
            return self.tree if self.tree.body else None
        for function in self._by_name.get(code.co_name, ()):
            first = min(part.lineno for part in [function, *function.decorator_list])
            if first <= code.co_firstlineno <= function.lineno:
                return function
        return None


class Scope:
    """One function's source, with whatever is known of its variables."""

    def __init__(
        self, code: types.CodeType, file: SourceFile, names: dict[str, Any], outer: Any
    ) -> None:
        self.path = code.co_filename
        self.name = code.co_name
        self.file = file
        self.is_user = is_user_file(self.path)
        self.has_frame = False
        self.function: Any = None  # This is set if the scope can be called with `variables`.
        self.line = 0  # This is the line that the scope's frame is at, if it has one.
        # This is the position of the frame's outermost loop.
        self.outermost_loop: Position | None = None
        self.code, self._names, self._globals = code, names, outer
        definition = file.definition_of(code)
        self.body: list[ast.stmt] = definition.body if definition else statements_of(code)
        self.accesses = list(accesses_in(self.body))
        if definition is None:
            file.take_in(code, self.body)

    @property
    def variables(self) -> dict[str, Any]:
        return self._names

    def may_name(self, expression: ast.expr, item: Any, name: str) -> bool:
        """Return whether a plain name, or an attribute of this name, is that very object."""
        if isinstance(expression, ast.Name):
            return self._names.get(expression.id, self._globals.get(expression.id)) is item
        return last_name(expression) == name != "" and self.find(expression) is item

    def _assigned(self, name: str) -> ast.expr | None:
        """Return the one value that a local is given, unless it also counts, as in `n += 1`."""
        found = [
            node
            for statement in self.body
            for node in ast.walk(statement)
            if isinstance(node, (ast.Assign, ast.AugAssign))
            if vars(node.targets[0] if isinstance(node, ast.Assign) else node.target).get("id")
            == name
        ]
        return found[0].value if len(found) == 1 and isinstance(found[0], ast.Assign) else None

    def _is_known(self, name: str, depth: int) -> bool:
        """Return whether a variable has its value. A default of None is often replaced at once."""
        is_placeholder = self._names.get(name) is None and not (self.has_frame or depth)
        return name in self._names and not (is_placeholder and self._assigned(name))

    def meaning_of(self, expression: ast.expr) -> ast.expr:
        """Look through a flag or a one-line method, such as `self.is_full()`."""
        if isinstance(expression, ast.Name) and self._is_local(expression.id):
            return self._assigned(expression.id) or expression
        called = expression.func if isinstance(expression, ast.Call) else expression
        if isinstance(called, ast.Attribute) and last_name(called.value) == "self":
            final = self.file.last_statements.get(called.attr)
            if isinstance(final, ast.Return):
                return final.value or expression
            if called is expression:
                return self.file.flags.get(called.attr, expression)
        return expression

    def _is_local(self, name: str) -> bool:
        return name in self.code.co_varnames + self.code.co_cellvars

    def find(self, expression: ast.AST, depth: int = 0) -> Any:
        """Evaluate the expression, but only to an object that the job already has.

        The line that made a local may have made a whole data set, which must not be made again.
        """
        return self.evaluate(expression, depth, may_build=False)

    def _builds(self, node: ast.AST, depth: int) -> bool:
        if isinstance(node, ast.BinOp):
            parts = (part for part in (node.left, node.right) if not isinstance(part, ast.BinOp))
            values = (self.find(part, depth) for part in parts)
            return not all(v is UNKNOWN or isinstance(v, (Number, str)) for v in values)
        return isinstance(node, (ast.ListComp, ast.SetComp, ast.DictComp, ast.Slice))

    def evaluate(self, expression: ast.AST, depth: int = 0, may_build: bool = True) -> Any:
        """Return the value, or UNKNOWN where a name is missing or a call might change things."""
        names = dict(self._globals)
        for node in ast.walk(expression):
            if isinstance(node, ast.Call) and not _HARMLESS_CALL.match(last_name(node.func)):
                return UNKNOWN
            if isinstance(node, ast.Name) and self._is_known(node.id, depth):
                names[node.id] = self._names[node.id]
            elif isinstance(node, ast.Name) and self._is_local(node.id):
                source = self._assigned(node.id) if depth < 3 else None
                names[node.id] = self.evaluate(source, depth + 1, may_build) if source else UNKNOWN
        if not may_build and any(self._builds(node, depth) for node in ast.walk(expression)):
            return object()
        try:
            readable = ast.Expression(_for_reading(expression))
            return eval(compile(readable, "<stanch>", "eval"), names)
        except Exception:  # The job's code is run out of context, so it may raise anything.
            return UNKNOWN


def _for_reading(expression: Any) -> Any:
    if isinstance(getattr(expression, "ctx", None), (ast.Store, ast.Del)):
        fields = dict(ast.iter_fields(expression), ctx=ast.Load())
        return ast.copy_location(type(expression)(**fields), expression)
    return expression


def _plain_function(member: Any) -> types.FunctionType | None:
    for _ in range(4):
        wrapped = None
        for name in ("__func__", "fget", "__wrapped__"):
            try:
                wrapped = wrapped or object.__getattribute__(member, name)
            except Exception:  # Most members lack the name, and the job's descriptors may raise.
                continue
        if wrapped is None:
            break
        member = wrapped
    return member if type(member) is types.FunctionType else None


def _code_of(owner: Any) -> Iterator[tuple[types.CodeType, dict[str, Any], Any]]:
    """Yield the code that belongs to an object, its known variables, and its frame or function."""
    frame = frame_of(owner)
    if frame is not None:
        yield frame.f_code, roots.locals_of(frame), frame
        return
    kind = owner if issubclass(type(owner), type) else type(owner)
    is_function = type(owner) is types.FunctionType
    members = [m for base in ancestry(kind) for m in list(class_namespace(base).values())]
    for function in filter(None, map(_plain_function, [owner] if is_function else members)):
        code = function.__code__
        names = {name: value for name, (_, value) in bound_names(function).items()}
        if code.co_argcount and not is_function:
            names[code.co_varnames[0]] = owner
        yield code, names, function


def _is_read_whole(code: types.CodeType) -> bool:
    """Return whether the code is the user's, or generated code other than a special method.

    Dataclasses and the like generate special methods, which limit nothing.
    """
    is_made_up = is_generated(code.co_filename) and not code.co_name.startswith("__")
    return is_made_up or is_user_file(code.co_filename)


class CodeIndex:
    """The statements that touch each object, over all the scopes that can be read."""

    def __init__(self, walk: HeapWalk, edited: dict[bytes, bytes], started: float) -> None:
        """`edited` has the earlier text of files that have changed since the job read them."""
        self._edited, self._started = edited, started
        self._loops = walk.unfinished.outermost_loops
        self.user_scopes: list[Scope] = []
        self._files: dict[str, SourceFile] = {}
        self._added: set[tuple[int, types.CodeType]] = set()
        self._accesses: dict[Any, list[tuple[Scope, Access]]] = {}
        self._with_frame: set[types.CodeType] = set()
        self._calls: dict[str, list[tuple[Scope, Access]]] = {}
        # `roots.locals_of` would leave out a loop's counter at the top of a script.
        self._counters = {
            name: value
            for frame in walk.frames[:200]
            for name, value in list(frame.f_locals.items())
            if type(value) is int and _COUNTER.search(str(name))
        }
        for frame in walk.frames[:200]:
            if _is_read_whole(frame.f_code):
                self.add_owner(frame)
        for names in roots.user_namespaces(walk.frames):
            for value in list(names.values()):
                function = _plain_function(value)
                if function and _is_read_whole(function.__code__):
                    self.add_owner(function)
        for instances in walk.noted.values():
            if walk.kind_of(walk.item(instances[0])).is_user:
                self.add_owner(walk.item(instances[0]))

    def add_owner(self, owner: Any, name: str = "") -> None:
        """Index the owner's code. Of a library's, only the functions that use the name are read."""
        for code, names, runner in _code_of(owner):
            is_relevant = name in code.co_names + code.co_varnames + code.co_freevars
            if (id(owner), code) not in self._added and (is_relevant or _is_read_whole(code)):
                self._added.add((id(owner), code))
                self._add_scope(code, names, runner)

    def _add_scope(self, code: types.CodeType, names: dict[str, Any], runner: Any) -> None:
        if code.co_filename not in self._files:
            as_it_runs = self._edited.get(code.co_filename.encode(errors="surrogateescape"))
            self._files[code.co_filename] = SourceFile(code.co_filename, as_it_runs, self._started)
        if not is_user_file(code.co_filename):
            names = {**self._counters_passed_to(code), **names}
        frame = runner if type(runner) is types.FrameType else None
        outer = frame.f_globals if frame else runner.__globals__
        scope = Scope(code, self._files[code.co_filename], names, outer)
        if frame:
            scope.has_frame, scope.line = True, frame.f_lineno or 0
            scope.outermost_loop = self._loops.get(frame)
            self._with_frame.add(code)
        else:
            scope.function = runner
        if scope.is_user:
            self.user_scopes.append(scope)
        for access in scope.accesses:
            self._file_access(scope, access)

    def follow(self, item: Any, name: str) -> None:
        """Index the user's functions that are given this object, with that call's arguments."""
        for _ in range(_CALLS_FOLLOWED):
            for scope, access in [pair for pairs in self._calls.values() for pair in pairs]:
                call: Any = access.key
                given = [*call.args, *(keyword.value for keyword in call.keywords)]
                is_new = (id(call), scope.code) not in self._added
                if is_new and any(scope.may_name(each, item, name) for each in given):
                    self._added.add((id(call), scope.code))
                    self._add_callee(scope, call)

    def _add_callee(self, scope: Scope, call: ast.Call) -> None:
        callee = scope.find(call.func)
        function = _plain_function(callee)
        if function is None or not _is_read_whole(function.__code__):
            return
        code, values = function.__code__, [scope.find(each) for each in call.args]
        if type(callee) is types.MethodType:
            values.insert(0, callee.__self__)
        names = {name: value for name, (_, value) in bound_names(function).items()}
        names.update(zip(code.co_varnames[: code.co_argcount], values))
        names.update((each.arg, scope.find(each.value)) for each in call.keywords if each.arg)
        self._add_scope(code, {k: v for k, v in names.items() if v is not UNKNOWN}, function)

    def _counters_passed_to(self, code: types.CodeType) -> dict[str, int]:
        """Return values for the code's step arguments. A library passes them down by one name."""
        arguments = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
        return {name: self._counters[name] for name in arguments if name in self._counters}

    def _file_access(self, scope: Scope, access: Access) -> None:
        subject = access.subject
        if access.action == WRAPS:
            return  # The subject is a cursor, which is looked up in its own scope.
        if access.action == CALLS:
            self._calls.setdefault(last_name(subject), []).append((scope, access))
            return
        if isinstance(subject, ast.Call) and last_name(subject.func) == "super":
            subject = ast.copy_location(ast.Name("self", ast.Load()), subject)
        is_item = isinstance(subject, ast.Subscript)
        named_key = is_item and type(index_of(subject)).__name__ in ("Str", "Constant")  # type: ignore[arg-type]
        key: Any
        if is_item and not named_key:
            key = ("in", id(scope.find(vars(subject)["value"])))
        elif isinstance(subject, ast.Call) and isinstance(subject.func, ast.Attribute):
            # The call is like `x.setdefault(...)`.
            key = ("in", id(scope.find(subject.func.value)))
        else:
            value = scope.find(subject)
            key = last_name(subject) if value is UNKNOWN else id(value)
        self._accesses.setdefault(key, []).append((scope, access))

    def accesses_to(self, item: Any, container: Any, name: str) -> list[tuple[Scope, Access]]:
        """Return the statements that touch the item. Subjects with no value are matched by name."""
        found = self._accesses.get(id(item), []) + self._accesses.get(("in", id(container)), [])
        named = self._accesses.get(name, []) if name else []
        found += [(s, t) for s, t in named if s.has_frame or not self.is_running(s)]
        return self._best_informed(found)

    def calls_to(self, name: str) -> list[tuple[Scope, Access]]:
        return self._best_informed(self._calls.get(name, []))

    def _best_informed(self, entries: list[tuple[Scope, Access]]) -> list[tuple[Scope, Access]]:
        """Drop a bare function's entries where a frame, which knows the variables, has them too."""
        informed = {(scope.code, access.line) for scope, access in entries if scope.has_frame}
        return [(s, t) for s, t in entries if s.has_frame or (s.code, t.line) not in informed]

    def is_running(self, scope: Scope) -> bool:
        return scope.code in self._with_frame

    def is_ever_called(self, scope: Scope) -> bool:
        if self.is_running(scope) or not scope.is_user or scope.name.startswith("_"):
            return self.is_running(scope) or scope.name != "__init__"
        # A framework calls its callbacks by name, from code that is not read here.
        is_callback = scope.name.startswith("on_") or scope.name in ("step", "forward")
        return is_callback or any(scope.name in f.names_used for f in self._files.values())
