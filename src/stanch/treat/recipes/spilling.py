"""Move what is kept to disk, where the job's code may need any of it."""

import ast
from collections.abc import Iterator
from itertools import starmap

import libcst as cst

from stanch.diagnose.model import HOST_POOL
from stanch.treat.editing.patch import Edits, Patch
from stanch.treat.editing.source import Source, inside, last_name, names_in
from stanch.treat.editing.stores import Store, stores_in
from stanch.treat.evidence.code import called_name
from stanch.treat.evidence.reach import takes_items_apart
from stanch.treat.evidence.reading import Read
from stanch.treat.leak_context import LeakContext
from stanch.units import format_rate

_ARRAYS = {"ndarray", "Tensor", "Parameter"}
_JOINING = {"cat", "concat", "concatenate", "stack", "vstack", "hstack", "array", "asarray"}
_OUT_OF_BAND_PICKLES = (3, 8)  # These need this version of Python.
_SUFFIX = ".spilled"
_HELPERS = '''

def {mapped}(buffer):
    # Each thread of each process writes to a file of its own.
    data, writer = buffer.raw(), {threading}.get_native_id()
    file, view = {files}.get(writer, (None, b""))
    if file is None or file.tell() + len(data) > len(view):
        file = {tempfile}.TemporaryFile(dir=".")
        file.truncate(max(len(data), 2**28))
        view = memoryview({mmap}.mmap(file.fileno(), 0))
        {files}[writer] = file, view
    start = file.tell()
    file.write(data)
    file.write(bytes(-len(data) % 64))
    file.flush()
    return view[start : start + len(data)]


def {on_disk}(item):
    """Gives a copy whose arrays are mapped from a temporary file."""
    buffers, stream = [], {io}.BytesIO()
    saver = {pickle}.Pickler(stream, 5, buffer_callback=buffers.append){for_tensors}
    saver.dump(item)
    return {pickle}.loads(stream.getvalue(), buffers=map({mapped}, buffers)) if buffers else item'''
_FOR_TENSORS = """
    saver.dispatch_table = table = dict({copyreg}.dispatch_table)
    table[{torch}.Tensor] = lambda tensor: ({torch}.from_numpy, (tensor.detach().numpy(),))"""


def _joins_them(read: Read) -> bool:
    """Return whether the read may join all items in one array, which needs the memory anyway."""
    if not (read.use and read.is_whole):
        return False
    code, node = read.use
    # The join may be anywhere in the read's function, or at the top level only in its statement.
    statement = next(up for up in code.ancestors(node) if isinstance(up, ast.stmt))
    near = ast.walk(statement if (scope := code.scope_of(node)) is code.tree else scope)
    called = {called_name(each) for each in near if isinstance(each, ast.Call)}
    return not takes_items_apart(read) or bool(called & _JOINING)


def _is_filled_later(store: Store) -> bool:
    """Return whether the item is filled after it is stored, as an episode may be."""
    # A copy that is made at the store would miss the rest of it.
    source, name = store.source, store.source.code(store.value)
    own = [each for each in stores_in(source) if source.code(each.targets[-1]) == name]
    later = [each for each in own if source.line_of(each.node) > source.line_of(store.node)]
    block, scope = source.block_of(store.node), source.scope_of(store.node)
    if any(each.replaces and source.statement_of(each.node) in block for each in later):
        return False
    return any(
        each in later if source.scope_of(each.node) is scope else "." in name
        for each in own
        if not each.replaces
    )


def _define(edits: Edits, has_tensors: bool) -> str:
    names = {name: edits.unused(name) for name in ("mapped", "on_disk")}
    modules = ["io", "mmap", "pickle", "tempfile", "threading", *["copyreg", "torch"] * has_tensors]
    names |= {name: edits.module(name) for name in modules}
    for_tensors = _FOR_TENSORS.format_map(names) if has_tensors else ""
    files = edits.unused("spill_files")
    edits.opening.append(f"{files} = {{}}")
    edits.opening.append(_HELPERS.format(files=files, for_tensors=for_tensors, **names))
    return names["on_disk"]


def _cost(leak: LeakContext) -> str:
    rate = format_rate(leak.finding.bytes_per_second)
    return f"The disk of the working folder fills by up to {rate}, until the job ends."


def keep_on_disk(leak: LeakContext) -> Iterator[Patch]:
    """Map the items' arrays from a file, so that the code that reads them need not change."""
    store, holder = leak.store, leak.holder
    if not (store and holder) or store.replaces or leak.finding.cause != "container_growth":
        return
    if leak.version("python") < _OUT_OF_BAND_PICKLES or leak.finding.pool != HOST_POOL:
        return
    kinds = {node.type for node in holder.tree.below(holder.node.key)}
    if kinds.isdisjoint(_ARRAYS) or leak.is_fed_as_a_metric or _is_filled_later(store):
        return
    reads = leak.reads_of_any_item(store.target)
    if reads and not any(map(_joins_them, reads)):
        edits = Edits(store.source)
        helper = _define(edits, has_tensors=bool(leak.version("torch")))
        store.convert_each(edits, f"{helper}({{}})".format)
        effect = (
            f"{reads[0].place} may need any item, so all are kept, as copies that miss later "
            f"changes. {_cost(leak)}"
        )
        yield Patch("on_disk", f"Keep the arrays of `{leak.holder_name}` on disk.", effect, [edits])


def _fetches_of(leak: LeakContext, key: cst.SimpleString) -> list[tuple[Source, cst.Subscript]]:
    """Return each `x[key]`, or [] if the code does anything else with that string."""
    found = []
    for source in leak.files(key.raw_value):
        for text in source.all(cst.SimpleString):
            if text is not key and text.raw_value == key.raw_value:
                if not isinstance(index := source.parent(text), cst.Index):
                    return []
                fetch = source.parent(source.parent(index))
                use = leak.use_of(source, fetch) if isinstance(fetch, cst.Subscript) else None
                if not use or not isinstance(vars(use.node)["ctx"], ast.Load):
                    return []
                found.append((source, cst.ensure_type(fetch, cst.Subscript)))
    return found


def hand_over_a_path(leak: LeakContext) -> Iterator[Patch]:
    """Give a library a file's path in place of a value, as in `set_user_attr("model", model)`."""
    is_apt = leak.holder and not leak.store and leak.finding.cause == "container_growth"
    lines = leak.nodes(cst.SimpleStatementLine) if is_apt else ()
    for source, key, value in (each for pair in lines for each in _handed_over(*pair)):
        if fetches := _fetches_of(leak, key):
            summary = f"Save each {key.value} in a file, and keep only its path."
            effect = f"Code that fetches {key.value} gets a copy. {_cost(leak)}"
            all_edits = [_saving(source, value), *starmap(_loading, fetches)]
            yield Patch("to_file", summary, effect, all_edits)
            return


def _handed_over(
    source: Source, line: cst.SimpleStatementLine
) -> Iterator[tuple[Source, cst.SimpleString, cst.BaseExpression]]:
    """Yield the calls `f("key", value)` whose value the line makes, works on or leads to."""
    made, scope = source.assigned_in(line), source.scope_of(line)
    match line.body:
        case [cst.Expr(value=cst.Call(func=cst.Attribute(value=owner)))]:
            made = {last_name(owner)}
    uses = [each for each in inside(scope, cst.Assign) if names_in(each.value) & made]
    for names in (made, {name for each in uses for name in source.assigned_in(each)}):
        for call in inside(scope, cst.Call):
            match call.args:
                case [cst.Arg(value=cst.SimpleString() as key), cst.Arg(value=value, star="")]:
                    yield from [(source, key, value)] if names_in(value) & names else []


def _saving(source: Source, value: cst.BaseExpression) -> Edits:
    edits = Edits(source)
    folder, tempfile, os = edits.unused("spill_folder"), *map(edits.module, ("tempfile", "os"))
    edits.opening.append(f"{folder} = {tempfile}.TemporaryDirectory(dir={os}.getcwd())")
    lines = [
        f'handle, path = {tempfile}.mkstemp("{_SUFFIX}", dir={folder}.name)',
        'with open(handle, "wb") as file:',
        f"    {edits.module('pickle')}.dump(item, file)",
        "return path",
    ]
    return edits.rewrite(value, edits.helper("saved", lines)("{it}"))


def _loading(source: Source, fetch: cst.Subscript) -> Edits:
    """Load the value at a fetch. The suffix tells it from other paths under the same key."""
    edits = Edits(source)
    lines = [
        f'if not (isinstance(item, str) and item.endswith("{_SUFFIX}")):',
        "    return item",
        'with open(item, "rb") as file:',
        f"    return {edits.module('pickle')}.load(file)",
    ]
    return edits.rewrite(fetch, edits.helper("loaded", lines)("{it}"))
