"""Reads statements back from the code that runs, where there is no source to trust.

It recovers only what guards are made of: names, calls, subscripts, arithmetic, tests and loops.
Anything else becomes a name that cannot be evaluated.
"""

from __future__ import annotations

import ast
import dis
import re
from types import CodeType
from typing import Any

_OPAQUE = "_unreadable_"
_LONGEST_EXPRESSION = 400
_LOADS = re.compile(r"LOAD_(FAST|NAME|GLOBAL|DEREF|CLASSDEREF)(?!_AND_CLEAR)")
_CALLS = re.compile(r"CALL(_FUNCTION|_METHOD)?(_KW)?$")
_BRANCHES = re.compile(r"POP_JUMP_(?:FORWARD_|BACKWARD_)?IF_(\w+)")
_TESTS = {"FALSE": "{}", "TRUE": "not {}", "NONE": "{} is not None", "NOT_NONE": "{} is None"}
_OPERATORS = {"ADD": "+", "SUBTRACT": "-", "MULTIPLY": "*", "MODULO": "%", "FLOOR_DIVIDE": "//"}
_OPERATORS.update(TRUE_DIVIDE="/", SUBSCR="[]")
# Each template gives what an instruction leaves on the stack, from the values that it takes.
_VALUES = {
    "UNARY_NEGATIVE": "(-{})",
    "UNARY_NOT": "(not {})",
    "BINARY_SLICE": "{}[{}:{}]",
    "LIST_EXTEND": "({} + {})",
    "LIST_APPEND": "({} + {})",
}
_STATEMENTS = {
    "POP_TOP": "{}",
    "RETURN_VALUE": "return {}",
    "RETURN_CONST": "return",
    "STORE_SUBSCR": "{1}[{2}] = {0}",
    "STORE_SLICE": "{1}[{2}:{3}] = {0}",
    "DELETE_SUBSCR": "del {}[{}]",
}
_WITHOUT_EFFECT = ("PRECALL", "PUSH_NULL", "TO_BOOL", "GET_ITER", "EXTENDED_ARG", "KW_NAMES")


def _constant(value: object) -> str:
    if type(value) is slice:
        return f"{value.start}:{value.stop}"
    return repr(value) if value is None or type(value) in (bool, int, float, str) else _OPAQUE


def _parsed(text: str, line: int) -> Any:
    text = text.replace("[None:", "[:").replace(":None]", ":]")
    try:
        return ast.increment_lineno(ast.parse(text).body[0], line - 1)
    except SyntaxError:
        return _parsed(f"if {_OPAQUE}: pass", line)


class _Reader:
    """Runs the instructions on a stack of expressions, each as its text."""

    def __init__(self, code: CodeType) -> None:
        self._steps = list(dis.get_instructions(code))
        self._line_starts = dict(dis.findlinestarts(code))
        self._line = code.co_firstlineno
        self._next = 0
        self._stack: list[str] = []

    def _take(self, count: int) -> list[str]:
        taken = [self._stack.pop() if self._stack else _OPAQUE for _ in range(count)]
        return taken[::-1]

    def _fill(self, template: str) -> str:
        return template.format(*self._take(template.count("{")))

    def block(self, end: float) -> list[ast.stmt]:
        body: list[ast.stmt] = []
        while self._next < len(self._steps) and self._steps[self._next].offset < end:
            step = self._steps[self._next]
            self._next += 1
            self._line = self._line_starts.get(step.offset) or self._line
            branch, text = _BRANCHES.match(step.opname), self._statement(step)
            if branch:
                body += self._branch(step, _TESTS[branch.group(1)], end)
            elif step.opname == "FOR_ITER":
                body.append(self._loop(step, end))
            elif text:
                body.append(_parsed(text, self._line))
            elif step.opname not in _WITHOUT_EFFECT:
                value = self._value(step)
                self._stack += [v if len(v) < _LONGEST_EXPRESSION else _OPAQUE for v in value]
        return body

    def _loop(self, step: dis.Instruction, end: float) -> ast.stmt:
        loop: ast.For = _parsed(self._fill(f"for {_OPAQUE} in {{}}: pass"), self._line)
        self._stack = [_OPAQUE]
        loop.body += self.block(min(end, step.argval))
        first = loop.body[1] if loop.body[1:] else None
        if isinstance(loop, ast.For) and isinstance(first, ast.Assign):
            loop.target = loop.body.pop(1).targets[0]  # type: ignore[attr-defined]
        return loop

    def _branch(self, step: dis.Instruction, template: str, end: float) -> list[ast.stmt]:
        """Read a branch as an `if` or a `while`. A jump backward skips the rest of its block."""
        test, first = self._fill(template), self._next
        statement: ast.If = _parsed(f"if {test}: pass", self._line)
        statement.body += self.block(min(end, step.argval) if step.argval > step.offset else end)
        inside = self._steps[first : self._next]
        if not inside:
            return []
        last = inside[-1]
        is_jump = last.opname in ("JUMP_FORWARD", "JUMP_ABSOLUTE", "JUMP_BACKWARD")
        if last.opcode in dis.hasjabs + dis.hasjrel and last.argval <= last.offset:
            if len(statement.body) == 1 and is_jump:
                statement.body.append(_parsed("continue", self._line))
            elif self._line_at(last.argval) >= statement.lineno:
                loop = ast.While(statement.test, statement.body, [])
                return [ast.copy_location(loop, statement)]
        elif is_jump:
            statement.orelse = self.block(min(end, last.argval))
        return [statement]

    def _line_at(self, offset: int) -> int:
        return self._line_starts[max(at for at in self._line_starts if at <= offset)] or 0

    def _statement(self, step: dis.Instruction) -> str | None:
        name = step.opname
        if name in _STATEMENTS:
            return self._fill(_STATEMENTS[name])
        if name == "STORE_ATTR":
            return self._fill(f"{{1}}.{step.argval} = {{0}}")
        if name == "STORE_FAST_LOAD_FAST":
            text = self._fill(f"{step.argval[0]} = {{}}")
            self._stack.append(step.argval[1])
            return text
        is_plain = name.startswith("STORE_") and isinstance(step.argval, str)
        return self._fill(f"{step.argval} = {{}}") if is_plain else None

    def _value(self, step: dis.Instruction) -> list[str]:
        name, argument = step.opname, step.argval
        if _LOADS.match(name):
            return list(argument) if isinstance(argument, tuple) else [argument]
        if name in ("LOAD_CONST", "LOAD_SMALL_INT", "LOAD_COMMON_CONSTANT"):
            return [_constant(argument)]
        if name in ("LOAD_ATTR", "LOAD_METHOD"):
            return [self._fill(f"{{}}.{argument}")]
        if name in _VALUES:
            return [self._fill(_VALUES[name])]
        if name in ("DUP_TOP", "COPY"):
            return self._stack[-(step.arg or 1) :][:1]
        if name in ("ROT_TWO", "SWAP") and (step.arg or 2) == 2:
            return self._take(2)[::-1]
        if _CALLS.match(name):
            self._take(name.endswith("_KW"))
            function, *arguments = self._take(argument + 1)
            return [f"{function}({', '.join(arguments)})"]
        if name.startswith(("BUILD_LIST", "BUILD_TUPLE")):
            return [f"[{', '.join(self._take(argument))}]"]
        if name == "BUILD_SLICE":
            return [":".join(self._take(argument))]
        operator = self._operator(step)
        if operator:
            return [self._fill("{}[{}]" if operator == "[]" else f"({{}} {operator} {{}})")]
        return self._unknown(step)

    @staticmethod
    def _operator(step: dis.Instruction) -> str | None:
        kind, _, operation = step.opname.partition("_")
        if step.opname == "BINARY_OP":
            return step.argrepr.rstrip("=")
        if step.opname == "COMPARE_OP":
            return str(step.argval)
        if step.opname in ("IS_OP", "CONTAINS_OP"):
            return {"IS": ("is", "is not"), "CONTAINS": ("in", "not in")}[kind][bool(step.arg)]
        return _OPERATORS.get(operation) if kind in ("BINARY", "INPLACE") else None

    def _unknown(self, step: dis.Instruction) -> list[str]:
        effect = dis.stack_effect(step.opcode, step.arg)
        is_replacing = step.opname.startswith(("BUILD_", "BINARY_", "UNARY_", "FORMAT_", "CALL"))
        self._take(max(0, is_replacing - effect))
        return [_OPAQUE] * max(is_replacing, effect)


def statements_of(code: CodeType) -> list[ast.stmt]:
    try:
        return _Reader(code).block(float("inf"))
    except (ValueError, RecursionError):
        return []
