"""The statements that put a value into a container or a variable."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import libcst as cst

from stanch.treat.editing.patch import Edits
from stanch.treat.editing.source import Source, inside, last_name, outer_of

_STORING = {  # This gives the index of the argument that each method stores.
    **dict.fromkeys(("append", "appendleft", "add", "put", "put_nowait", "extend", "update"), 0),
    **dict.fromkeys(("insert", "setdefault"), 1),
}


def needs_a_call(target: cst.BaseExpression) -> bool:
    """Return whether reaching the target takes a call, which a patch must not repeat."""
    calls = inside(target, cst.Call)
    return any(last_name(call) not in ("setdefault", "list", "deque") for call in calls)


@dataclass
class Store:
    """The code that puts a value into the holder."""

    source: Source
    node: cst.CSTNode
    target: cst.BaseExpression  # This is the holder.
    value: cst.BaseExpression
    is_many: bool = False  # The value is a collection of items.
    replaces: bool = False  # The holder is given a new value.

    @property
    def targets(self) -> list[cst.BaseExpression]:
        """Return the target and then its outer containers, as in `logs[key]` and `logs`."""
        found = [self.target]
        while outer := outer_of(found[-1]):
            found.append(outer)
        return found

    @property
    def name(self) -> str:
        return last_name(self.targets[-1])

    def convert_each(self, edits: Edits, convert: Callable[[str], str]) -> None:
        """Store each item converted. `convert` maps an item's code to the code to store."""
        if not self.is_many:
            edits.rewrite(self.value, convert("{it}"))
        elif last_name(self.node) == "update":
            edits.rewrite(self.value, f"{{at: {convert('item')} for at, item in {{it}}.items()}}")
        else:
            edits.rewrite(self.value, f"[{convert('item')} for item in {{it}}]")


def stores_of(source: Source, node: cst.CSTNode) -> Iterator[Store]:
    match node:
        case cst.Call(args=[heap, item]) if last_name(node) == "heappush":
            yield Store(source, node, heap.value, item.value)
        case cst.Call(func=cst.Attribute(value=target, attr=cst.Name(value=method)), args=args):
            if len(args) > _STORING.get(method, len(args)) and not args[0].star:
                is_many = method == "extend" or (method == "update" and len(args) == 1)
                yield Store(source, node, target, args[_STORING[method]].value, is_many)
        case cst.AugAssign():
            is_many = isinstance(node.value, cst.List | cst.ListComp)
            yield Store(source, node, node.target, node.value, is_many)
        case cst.Assign() | cst.AnnAssign() if node.value:
            wholes = (
                [t.target for t in node.targets] if isinstance(node, cst.Assign) else [node.target]
            )
            for whole in wholes:
                parts = (
                    [e.value for e in whole.elements] if isinstance(whole, cst.Tuple) else [whole]
                )
                for part in parts:
                    if isinstance(part, cst.Subscript) and part is whole:
                        yield Store(source, node, part.value, node.value)
                    elif isinstance(part, cst.Name | cst.Attribute):
                        yield Store(source, node, part, node.value, replaces=True)


def stores_in(source: Source) -> list[Store]:
    return [store for node in source.all(cst.CSTNode) for store in stores_of(source, node)]


def appended_beside(store: Store) -> Iterator[tuple[cst.Call, cst.BaseExpression]]:
    """Yield the other calls of `append` in the store's block, each with its list."""
    for line in store.source.block_of(store.node):
        for call in inside(line, cst.Call) if isinstance(line, cst.SimpleStatementLine) else ():
            is_other = call is not store.node and last_name(call) == "append"
            if is_other and isinstance(call.func, cst.Attribute):
                yield call, call.func.value
