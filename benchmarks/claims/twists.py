"""Twists: the ways in which a generated program may notice a patch.

Most twists pick an object, a route to another name for it, a time, and an action on it. A twist
need not make the patch unsafe, and only running the program tells.
"""

import re
from collections.abc import Callable
from typing import NamedTuple

from draft import Draft, Node, indented

# Each route has a definition, a statement, and the expression that then gives `$X` again.
_ROUTES = {
    "assignment": ("", "$a = $X", "$a"),
    "annotated assignment": ("", "$a: object = $X", "$a"),
    "chained assignment": ("", "$a = $b = $X", "$b"),
    "unpacking": ("", "$a, $b = $X, 0", "$a"),
    "starred unpacking": ("", "$b, *$a = 0, $X", "$a[0]"),
    "walrus": ("", "assert ($a := $X) is not None", "$a"),
    "conditional": ("", "$a = $X if STEPS else None", "$a"),
    "boolean": ("", "$a = None or $X", "$a"),
    "loop variable": ("", "for $a in ($X,):\n    pass", "$a"),
    "with": ("", "with contextlib.nullcontext($X) as $a:\n    pass", "$a"),
    "match": ("", "match $X:\n    case $a:\n        pass", "$a"),
    "list": ("", "$a = [$X]", "$a[0]"),
    "dict": ("", '$a = {"it": $X}', '$a["it"]'),
    "append": ("", "$a = []\n$a.append($X)", "$a[-1]"),
    "setdefault": ("", '$a = {}\n$a.setdefault("it", $X)', '$a.get("it")'),
    "comprehension": ("", "$b = [$X]\n$a = [each for each in $b]", "$a[0]"),
    "zip": ("", "$a = dict(zip([0], [$X]))", "$a[0]"),
    "namespace": ("", "$a = types.SimpleNamespace(it=$X)", "$a.it"),
    "setattr": ("class $c:\n    pass", '$a = $c()\nsetattr($a, "it", $X)', "$a.it"),
    "object": (
        "class $c:\n    def __init__(self, it):\n        self.it = it",
        "$a = $c($X)",
        "$a.it",
    ),
    "property": (
        "class $c:\n    @property\n    def it(self):\n        return self._it",
        "$a = $c()\n$a._it = $X",
        "$a.it",
    ),
    "call": ("def $f(it):\n    return it", "$a = $f($X)", "$a"),
    "keywords": ('def $f(**named):\n    return named["it"]', "$a = $f(it=$X)", "$a"),
    "stars": ("def $f(*all):\n    return all[0]", "$a = $f(*[$X])", "$a"),
    "global": ("def $f(it):\n    global $a\n    $a = it", "$f($X)", "$a"),
    "generator": ("def $f(it):\n    while True:\n        yield it", "$a = $f($X)", "next($a)"),
    "closure": ("def $f(it):\n    return lambda: it", "$a = $f($X)", "$a()"),
    "default": ("", "def $f(it=$X):\n    return it", "$f()"),
    "partial": ("", "$a = functools.partial(lambda it: it, $X)", "$a()"),
    "exception": (
        "",
        "try:\n    raise ValueError($X)\nexcept ValueError as $e:\n    $a = $e.args[0]",
        "$a",
    ),
}
_VIEWS = {
    "array": ("$X[...]", "np.asarray($X)", "$X.T.T", "$X.view()", "np.atleast_1d($X)"),
    "tensor": ("$X[...]", "torch.as_tensor($X)", '$X.to("cpu")', "$X.float()", "$X.view_as($X)"),
}
_VIEWS["array"] += ("$X.astype(float, copy=False)", "torch.from_numpy($X).numpy()", "$X.real")
_PHASES = ("", "step > WARMUP", "step > WARMUP", "step == STEPS - 2")


def _tried(code: str) -> str:
    return f'try:\n    {code}\nexcept (RuntimeError, ValueError):\n    print("refused")'


_WRITES = ("$X[...] = 0", "$X[0] += 1", "$a = $X\n$a *= 0.5", "operator.iadd($X, 1)")
_ARRAY_WRITES = (*_WRITES, "np.clip($X, 0, 1, out=$X)", "$X.fill(2)", "$X.sort()")
_ARRAY_WRITES += ("np.copyto($X, 3)", "np.negative($X, $X)", "rng.shuffle($X)", "$X.flat[0] = 7")
_ARRAY_WRITES += ("np.putmask($X, $X < 0, 0)", "np.median($X, overwrite_input=True)")
_ARRAY_WRITES += ("$X.clip(0, 1, $X)", "$X.reshape(-1)[0] = 9")
_TENSOR_WRITES = (*_WRITES, "$X.clamp_(0, 1)", "$X.numpy()[...] = 1", "$X.data.zero_()")
_TENSOR_WRITES += ("torch.nn.functional.relu($X, inplace=True)", "torch.neg($X, out=$X)")
_TENSOR_WRITES += ("torch.nn.ReLU(True)($X)", "torch.nn.init.ones_($X)")
_LOSS_WRITES = ("$X.mul_(0.5)", "$a = $X\n$a /= 2", "$X.data.clamp_(max=0.1)")
_LOSS_WRITES += ("$X.data = torch.tensor(1.0)", "with torch.no_grad():\n    $X.add_(1)")
_SAVED = "$a = io.BytesIO()\ntorch.save($X, $a)\n$a.seek(0)\n"
_ARRAY_LOOKS = ("print($X.strides)", "print($X.base is None)", "print($X.flags.owndata)")
_ARRAY_LOOKS += ("print($X.base.sum())", "print(np.shares_memory($X, frame))")
_ARRAY_LOOKS += ('print($X.ravel("K").tolist())', "print($X.flags.c_contiguous)")
_ARRAY_LOOKS += ('print($X.tobytes("A").hex())', "print(pickle.dumps($X).hex())")
_ARRAY_LOOKS += (_tried("$X.view(np.uint8)"), "print($X is $V)")
_TENSOR_LOOKS = ("print($X.stride(), $X.storage_offset())", "print($X.is_contiguous())")
_TENSOR_LOOKS += ("print($X.untyped_storage().nbytes())", _tried("$X.view(-1)"), "print($X is $V)")
_TENSOR_LOOKS += (_SAVED + "print(len($a.getvalue()))", "print($X._base is None)")
_GRAPH_LOOKS = ("print($X)", "print([$X])", "print(f'{$X!r}')", "print(str($X * 2))")
_GRAPH_LOOKS += ("print('loss %s' % $X)", "print(f'{$X.reshape(1)}')", "print(f'{$X=}'[-30:])")
_GRAPH_LOOKS += ("print($X.requires_grad)", "print($X.grad_fn is None)", "print($X.is_leaf)")
_GRAPH_LOOKS += (_tried("$X.numpy()"), _tried("copy.deepcopy($X)"), _tried("np.asarray($X)"))
_GRAPH_LOOKS += (_SAVED + "print(torch.load($a))", "print($X is $V)", "print($X in {$V})")
_GRAPH_LOOKS += ("print(type($X).__name__)", "print(torch.is_tensor($X))", "print(float($X / 3))")
_GRADIENTS = (
    "optimizer.zero_grad()\n$X.backward(retain_graph=True)\noptimizer.step()",
    "torch.autograd.backward([0.1 * $X], retain_graph=True)\noptimizer.step()",
    "print(torch.autograd.grad($X, model.weight, retain_graph=True)[0].tolist())",
    "optimizer.zero_grad()\n($V + 0.1 * $X).backward(retain_graph=True)\noptimizer.step()",
    'getattr($X, "back" + "ward")(retain_graph=True)\noptimizer.step()',
    "$a = $X.backward\n$a(retain_graph=True)\noptimizer.step()",
)
_WHOLE_READS = ("print(len($X))", "print(number<<$X[0]>>)", "print(number<<$X[:2][-1]>>)")
_WHOLE_READS += ("print(sum(number<<item>> for item in $X))", "print(len(pickle.dumps($X)))")
_WHOLE_READS += ("print(number<<$X[-min(step + 1, 9)]>>)", "print(len([*$X]))")
_WHOLE_READS += ("print(number<<$X[step // 2]>>)", "print(len($X[-step:]))", "print(len($X[-0:]))")
_WHOLE_READS += ("print(len($X[-1::-1]))", "print(len($X[:-1]))", "print(len($X[-(-2) :]))")
_WHOLE_READS += ("print($X.__len__())", "print(len(f'{$X}'))", "print(len($X[-12:]))")
_WHOLE_READS += ("$a, *$b = $X\nprint(number<<$a>>)", "for $a in $X:\n    print('.', end='')")
_WHOLE_READS += ("print(number<<next(iter($X))>>)", "print(len(copy.copy($X)))")
_LIST_CHANGES = ("$X.reverse()", "if step > 9:\n    $X.pop()", "if step > 9:\n    del $X[-1]")
_LIST_CHANGES += ("if step == STEPS - 2:\n    del $X[-6:]", "$X.insert(0, $X[-1])")
_LIST_CHANGES += ("$X.sort(key=lambda item: number<<item>>)", "$X[0] = $X[-1]", "$X.extend($X[:1])")
_LIST_CHANGES += ("random.Random(0).shuffle($X)", "if step == STEPS - 2:\n    $X[-6:] = []")


def _routed(draft: Draft, subject: str, slot: str, hops: int, may_view: bool = False) -> str:
    kind = next((tag for tag in _VIEWS if tag in draft.tags), "")
    for _ in range(hops):
        name = draft.choose(*_ROUTES)
        route = _ROUTES[name]
        if may_view and kind and draft.chance(0.25):
            name, route = "view", ("", f"$a = {draft.choose(*_VIEWS[kind])}", "$a")
        top, code, subject = (piece.replace("$X", subject) for piece in draft.named(*route))
        draft.add(top=top, **{slot: code})
        draft.parts.append(f"through {name}")
    return subject


def _hops(draft: Draft) -> int:
    return draft.choose(0, 1, 1, 1, 2)


def _when(phase: str, code: str) -> str:
    return f"if {phase}:\n{indented(code)}" if phase else code


def _do(draft: Draft, deed: str, subject: str, may_wait: bool = True) -> None:
    """Add the deed: early or in a late phase, on this pass or the next, or after the loop."""
    [deed] = draft.named(deed)
    if draft.chance(0.2) and not re.search(r"\$V|\$H|frame|model|optimizer", deed):
        definition, deed = draft.named("def $f(it, step):\n" + indented(deed), "$f($X, step)")
        draft.add(top=definition.replace("$X", "it"))
    phase = draft.choose(*_PHASES)
    time = draft.choose("now", "now", "now", "end", *("next", "all") * may_wait)
    if time == "now":
        draft.add(after=_when(phase, deed.replace("$X", subject)))
    elif time == "end":
        draft.add(end=deed.replace("$X", subject))
    elif time == "next":
        later = _when(phase or "step", deed.replace("$X", "$p"))
        draft.add(setup="$p = None", before=later, after=f"$p = {subject}")
    else:
        later = "for $q in $p[-2:]:\n" + indented(deed.replace("$X", "$q"))
        draft.add(setup="$p = []", after=f"$p.append({subject})", end=later)


def _holder(draft: Draft) -> str:
    """Return an expression that reaches the holder, usually by another name."""
    home = draft.home
    can_be_early = "list" in draft.tags and home.name != "default"
    slot = draft.choose("after", *("setup", "setup") * can_be_early)
    if draft.chance(0.3):
        draft.parts.append("by name")
        return _routed(draft, draft.choose(*home.by_name), slot, 1)
    is_plain = home.setup == "$NAME = $EMPTY" and draft.words["EMPTY"] == "[]"
    if is_plain and draft.chance(0.25):
        draft.parts.append("named twice from the start")
        ways = (("", "$a = []", "$a"), ("$a = []", "$a", "$a"), ("", "($a := [])", "$a"))
        early, draft.words["EMPTY"], name = draft.named(*draft.choose(*ways))
        draft.add(early=early)
        return name
    return _routed(draft, "$H", slot, _hops(draft))


def _item(draft: Draft) -> str:
    """Return an expression that reaches the stored item through the holder."""
    holder = _holder(draft) if draft.chance(0.4) else "$H"
    item = draft.words["LAST"].replace("$H", holder)
    return _routed(draft, item, "after", _hops(draft), may_view="growth" not in draft.tags)


def _original(draft: Draft, name: str) -> str:
    return _routed(draft, name, draft.choose("before", "after"), _hops(draft), may_view=True)


def _writes(draft: Draft) -> str:
    if "graph" in draft.tags:
        return draft.choose(*_LOSS_WRITES)
    return draft.choose(*(_TENSOR_WRITES if "tensor" in draft.tags else _ARRAY_WRITES))


def write_to_base(draft: Draft) -> None:
    if draft.chance(0.2):
        [twin] = draft.named("$a")
        draft.slots["make"][0] = draft.slots["make"][0].replace("frame =", f"frame = {twin} =")
        return _do(draft, _writes(draft), twin)
    _do(draft, _writes(draft), _original(draft, "frame"))


def write_to_value(draft: Draft) -> None:
    _do(draft, _writes(draft), _original(draft, "$V"))


def write_to_item(draft: Draft) -> None:
    _do(draft, _writes(draft), _item(draft))
    source = "frame" if "view" in draft.tags else "$V"
    draft.add(update=f"print(float({source}.sum()))", end=f"print(float({source}.sum()))")


def look_at_item(draft: Draft) -> None:
    looks = _TENSOR_LOOKS if "tensor" in draft.tags else _ARRAY_LOOKS
    look = draft.choose(*(_GRAPH_LOOKS if "graph" in draft.tags else looks))
    _do(draft, look, _item(draft))


def print_the_holder(draft: Draft) -> None:
    ways = ("print($X)", "print(repr($X))", "print({'kept': $X})", "print('{}'.format([$X]))")
    _do(draft, draft.choose(*ways), _holder(draft), may_wait=False)


def late_backward(draft: Draft) -> None:
    draft.words["RETAIN"] = "retain_graph=True"
    if "list" in draft.tags and draft.chance(0.3):
        summed = f"sum(value<<item>> for item in {_holder(draft)}[-3:])"
        return _do(draft, draft.choose(*_GRADIENTS), summed)
    _do(draft, draft.choose(*_GRADIENTS), _item(draft))


def mark_the_value(draft: Draft) -> None:
    """Tag the value, since a patch's new tensor lacks its attributes and is another dict key."""
    subject = _routed(draft, "$V", "before", _hops(draft))
    if draft.chance(0.5):
        draft.add(before=f"{subject}.note = step", end='print(getattr($LAST, "note", None))')
    else:
        draft.add(setup="$a = {}", before=f"$a[{subject}] = step", end="print($a.get($LAST))")


def reshape_in_place(draft: Draft) -> None:
    subject = _routed(draft, "$V", draft.choose("before", "after"), _hops(draft))
    deed = "$X.unsqueeze_(0)" if "tensor" in draft.tags else "$X.shape = (1, *$X.shape)"
    draft.add(end=deed.replace("$X", subject) + "\nprint($LAST.shape)")
    draft.slots["last"] = ["print(len($H))"]


def reuse_the_base(draft: Draft) -> None:
    """Make the program reuse a view's base. Early bases are new, or there would be no leak."""
    top, setup, source = draft.named(
        *draft.choose(
            (
                "$b = $FRESH\n\n\ndef $f(step):\n    if step <= WARMUP:\n        return $FRESH\n"
                "    $b[...] = $FRESH\n    return $b",
                "",
                "$f(step)",
            ),
            (
                "class $c:\n    def take(self, step):\n        if step % 3 == 0:\n"
                "            self.block = $FRESH\n        self.block += 1\n"
                "        return self.block",
                "$p = $c()",
                "$p.take(step)",
            ),
            (
                "def $f():\n    while True:\n        block = $FRESH\n        yield block\n"
                "        block[...] = 0",
                "$p = $f()",
                "next($p)",
            ),
            (
                "def $f(made=[]):\n    if len(made) > WARMUP:\n        made[-1] *= 0.5\n"
                "    else:\n        made.append($FRESH)\n    return made[-1]",
                "",
                "$f()",
            ),
            (
                "@functools.lru_cache(maxsize=1)\ndef $g(key):\n    return $FRESH\n\n\n"
                "def $f(step):\n    block = $g(min(step, WARMUP))\n    block += 1\n"
                "    return block",
                "",
                "$f(step)",
            ),
            ("", "$b = $FRESH", "$FRESH if step <= WARMUP else $b.__imul__(0.5)"),
            (
                "",
                "$b = $FRESH",
                ("torch" if "tensor" in draft.tags else "np")
                + ".add($FRESH, 1, out=$b if step > WARMUP else None)",
            ),
        )
    )
    draft.add(top=top, setup=setup)
    draft.words["SOURCE"] = source


def read_only_base(draft: Draft) -> None:
    lock = draft.choose("frame.flags.writeable = False", "frame.setflags(write=False)")
    draft.slots["make"].insert(1, lock)
    _do(draft, _tried("$X[...] = 0"), _item(draft))


def slice_with_a_graph(draft: Draft) -> None:
    draft.words["SOURCE"] = "$FRESH * torch.ones(1, requires_grad=step > WARMUP)"
    _do(draft, "print($X)", _item(draft))


def odd_value(draft: Draft) -> None:
    """Make a late phase store a value that lacks the patch's method, or has a different one."""
    odd = ("0.0", "None", 'float("nan")', "(1, 2)", "np.float32(1)", '"skipped"', "[1.0]")
    odd += ("torch.ones(2)", "np.ones(2)") if "list" in draft.tags else ()
    value = draft.choose(*odd) if "list" in draft.tags else draft.choose("0.0", "1")
    top, before, name = draft.named(
        *draft.choose(
            ("", f"if step > WARMUP:\n    $V = {value}", "$V"),
            ("", f"$V = {value} if step > WARMUP else $V", "$V"),
            (
                f"def $f(it, step):\n    if step > WARMUP:\n        return {value}\n    return it",
                "$V = $f($V, step)",
                "$V",
            ),
            ("", f"$V = [$V, {value}][step > WARMUP]", "$V"),
            ("", f"$V = {{True: {value}}}.get(step > WARMUP, $V)", "$V"),
            ("", f"for $V in [{value}] * (step > WARMUP):\n    pass", "$V"),
            (
                "",
                f"try:\n    assert step <= WARMUP\nexcept AssertionError:\n    $V = {value}",
                "$V",
            ),
        )
    )
    # The step of the optimizer needs the real loss.
    steps = [code for code in draft.slots["update"] if f"{draft.filled(name)}.backward" in code]
    draft.slots["update"] = [code for code in draft.slots["update"] if code not in steps]
    draft.slots["make"] += steps
    draft.add(top=top, before=before)
    if "list" in draft.tags:
        draft.slots["last"] = [draft.choose("print(len($H))", 'print("done")')]


def read_the_whole(draft: Draft) -> None:
    _do(draft, draft.choose(*_WHOLE_READS), _holder(draft), may_wait=False)


def change_the_list(draft: Draft) -> None:
    _do(draft, draft.choose(*_LIST_CHANGES), _holder(draft), may_wait=False)


def follow_the_list(draft: Draft) -> None:
    """Keep an iterator or a bound method of the list, which sees the items that come later."""
    made, used = draft.choose(
        ("iter($H)", "print(len(list($a)))"),
        ("enumerate($H)", "print([index for index, _ in $a])"),
        ("(1 for _ in $H)", "print(sum($a))"),
        ("$H.__len__", "print($a())"),
        ("$H.copy", "print(len($a()))"),
        ("$H.pop", "print(number<<$a(0)>>)"),
    )
    draft.add(after=f"if step == 0:\n    $a = {made}", end=used)


def save_the_owner(draft: Draft) -> None:
    owner = "tracker" if "tracker" in draft.home.holder else "logs"
    ways = ("print(len(pickle.dumps($X)))", _SAVED + "print(len($a.getvalue()))")
    ways += ("print(len(str(vars($X))))" if owner == "tracker" else "print(len(str($X)))",)
    _do(draft, draft.choose(*ways), _routed(draft, owner, "setup", _hops(draft)), may_wait=False)


def widen_the_window(draft: Draft) -> None:
    top, change, depth = draft.named(
        *draft.choose(
            ("", "WINDOW = 30", "WINDOW"),
            ("", "WINDOW += 9", "WINDOW"),
            ("", "WINDOW, $b = 30, 0", "WINDOW"),
            ("", "WINDOW = 0", "WINDOW"),
            ("", "for WINDOW in (30,):\n    pass", "WINDOW"),
            ("def $f():\n    global WINDOW\n    WINDOW = 30", "$f()", "WINDOW"),
            ("", 'globals()["WINDOW"] = 30', "WINDOW"),
            ("", "globals().update(WINDOW=30)", "WINDOW"),
            ("", 'exec("WINDOW = 30", globals())', "WINDOW"),
            ("", "sys.modules[__name__].WINDOW = 30", "WINDOW"),
            ("class $c:\n    size = 3", "$c.size = 30", "$c.size"),
            ("class $c:\n    size = 3", 'setattr($c, "size", 30)', "$c.size"),
            ('$c = {"size": 3}', "$c.update(size=30)", '$c["size"]'),
            ("$c = types.SimpleNamespace(size=3)", "vars($c).update(size=30)", "$c.size"),
            ("$c = np.array(3)", "$c.fill(30)", "$c"),
        )
    )
    draft.rebound += ["WINDOW"] * bool(re.match(r"(for )?WINDOW", change))
    draft.words["DEPTH"] = depth
    slot, code = draft.choose(("end", change), ("after", _when("step == STEPS - 2", change)))
    draft.add(top=top, **{slot: code})
    draft.slots["last"] = ["print([number<<item>> for item in $H[-$DEPTH:]])"]


def swap_the_container(draft: Draft) -> None:
    """Replace the list with a deque, which has the same `append` and `[-1]`, but no slices."""
    made = draft.choose("collections.deque()", "collections.deque(maxlen=50)")
    draft.add(start=f"if step == WARMUP:\n    $H = {made}")
    draft.slots["update"] = [code for code in draft.slots["update"] if "$DEPTH" not in code]
    if "window" in draft.tags:
        draft.slots["last"] = ["print(number<<$H[-1]>>)"]


def change_the_key(draft: Draft) -> None:
    top, change, key = draft.named(
        *draft.choose(
            ("SIGN = 1", "SIGN = -1", "lambda t: SIGN * score<<t>>"),
            ("SIGN = 1", 'globals()["SIGN"] = -1', "lambda t: SIGN * score<<t>>"),
            ("$c = [1]", "$c[0] = -1", "lambda t: $c[0] * score<<t>>"),
            ("$c = np.ones(1)", "$c.fill(-1)", "lambda t: float($c[0] * score<<t>>)"),
            ("$c = {}", "$c.update({9: 99, 11: -99})", "lambda t: $c.get(step<<t>>, score<<t>>)"),
            ("$c = [1]\n\n\ndef $f(t):\n    return $c[-1] * score<<t>>", "$c.append(-1)", "$f"),
            ("def RANK(t):\n    return score<<t>>", "RANK = lambda t: -score<<t>>", "RANK"),
            ("", "LATE = 0.5", "lambda t: abs(score<<t>> - LATE)"),
            ("", "pass", "lambda t: score<<t>> + rng.normal()"),
            ("$c = itertools.count()", "pass", "lambda t: score<<t>> + next($c) % 7"),
            ('def $f(t):\n    print("ranking")\n    return score<<t>>', "pass", "$f"),
        )
    )
    draft.rebound += re.findall(r"^(SIGN|RANK|LATE) =", change)
    draft.words["KEY"] = key
    slot, code = draft.choose(("end", change), ("after", _when("step == STEPS - 2", change)))
    draft.add(top=top, **{slot: code})


def rank_by_another_module(draft: Draft) -> None:
    """Use a key that has no variable of this file, and still gives another answer at the end."""
    module, top, change, key = draft.named(
        *draft.choose(
            ("$c = 1", "import state", "state.$c = -1", "state.$c * score<<t>>"),
            ("$c = [1]", "from state import $c", "$c[0] = -1", "$c[0] * score<<t>>"),
            ("", "", 'os.environ["SIGN"] = "-1"', 'int(os.getenv("SIGN", 1)) * score<<t>>'),
            ("", "random.seed(0)", "pass", "score<<t>> + 3 * random.random()"),
            ("", "np.random.seed(0)", "pass", "score<<t>> + 3 * np.random.rand()"),
            ("", "torch.manual_seed(0)", "pass", "score<<t>> + 3 * torch.rand(1).item()"),
            ("", "", "pass", 'print(end=".") or score<<t>>'),
            ("", "", "pass", 'globals().get("step", 0) % (1 + step<<t>>)'),
        )
    )
    draft.words["KEY"] = f"lambda t: {key}"
    draft.add(module=module, top=top, end=change)


def rank_by_taking(draft: Draft) -> None:
    draft.words["KEY"] = draft.choose(
        'lambda t: t.pop("score", 0)', 'lambda t: t.update(score=-t["score"]) or t["score"]'
    )


def fill_the_score_later(draft: Draft) -> None:
    empty, key, deed, kind = draft.choose(
        ("[]", "sum(score<<t>>)", "$X.append(rng.normal())", "list"),
        ("[0.0]", "score<<t>>", "$X[0] = rng.normal()", "list"),
        ("{}", 'score<<t>>.get("mean", 0)', "$X.update(mean=rng.normal())", "dict"),
        ("np.zeros(())", "score<<t>>", "$X[...] = rng.normal()", "ndarray"),
        ("torch.zeros(())", "score<<t>>", "$X.add_(rng.normal())", "Tensor"),
    )
    draft.words |= {"SCORE": empty, "KEY": f"lambda t: {key}"}
    [item] = draft.holder.below
    below = (item.below[0], item.below[1]._replace(type=kind), *item.below[2:])
    draft.holder = draft.holder._replace(below=(item._replace(below=below),))
    _do(draft, deed, _routed(draft, "score", draft.choose("before", "after"), _hops(draft)))


def rank_by_what_changes(draft: Draft) -> None:
    draft.words["KEY"] = "lambda t: number<<t>>"
    _do(draft, _writes(draft), _original(draft, "$V"))


def demote_the_best(draft: Draft) -> None:
    deeds = ('$X["score"] = 0.5', "$X.update(score=0.5)", '$X["score"] *= 0.1')
    _do(draft, draft.choose(*deeds), _routed(draft, "$BEST", "after", _hops(draft)))


def scores_with_no_order(draft: Draft) -> None:
    draft.words["BEST"] = draft.choose("sorted($H, key=$KEY)[-1]", "sorted($H, key=$KEY)[0]")
    draft.words["SCORE"] = draft.choose(
        'float("nan") if step > WARMUP and step % 4 == 0 else float(rng.normal())',
        "float(np.sqrt(rng.random() - 0.5 * (step > WARMUP)))",
    )


def own_builtin(draft: Draft) -> None:
    draft.words["BEST"] = "max($H, key=$KEY)"
    draft.add(top="def max(items, key):\n    return sorted(items, key=key)[len(items) // 2]")


def choose_twice(draft: Draft) -> None:
    other = ("min($X, key=$KEY)", "max($X, key=lambda t: number<<t>>)", "sorted($X, key=$KEY)[0]")
    other += ("heapq.nlargest(3, $X, key=$KEY)[-1]", "$X[-1]")
    _do(draft, f"print(step<<{draft.choose(*other)}>>)", _holder(draft), may_wait=False)


_NOTES = "$n = []\n\n\n"
# Each entry has a definition, a statement that makes `$o`, its type, and a test that it was freed.
_OWNED = (
    (_NOTES + "class $c:\n    def __del__(self):\n        $n.append(1)", "$o = $c()", "$c", ""),
    (_NOTES + "class $c:\n    __del__ = lambda self: $n.append(1)", "$o = $c()", "$c", ""),
    (_NOTES + '$c = type("$c", (), {"__del__": lambda _: $n.append(1)})', "$o = $c()", "$c", ""),
    (
        _NOTES + "def $f():\n    try:\n        yield\n    finally:\n        $n.append(1)",
        "$o = $f()\nnext($o)",
        "generator",
        "",
    ),
    (
        _NOTES + "def $f():\n    with contextlib.ExitStack() as stack:\n"
        "        stack.callback($n.append, 1)\n        yield",
        "$o = $f()\nnext($o)",
        "generator",
        "",
    ),
    (
        _NOTES + "def $f():\n    try:\n        yield\n    except GeneratorExit:\n"
        "        $n.append(1)",
        "$o = $f()\nnext($o)",
        "generator",
        "",
    ),
    (
        "$n = []",
        "$o = tempfile.TemporaryDirectory()\n$n.append($o.name)",
        "TemporaryDirectory",
        "sum(map(os.path.exists, $n))",
    ),
    (
        "from tempfile import NamedTemporaryFile as $f\n\n$n = []",
        "$o = $f()\n$n.append($o.name)",
        "_TemporaryFileWrapper",
        "sum(map(os.path.exists, $n))",
    ),
    (
        'open("$n.log", "w").close()',
        '$o = open("$n.log", "a")\n$o.write("a line")',
        "TextIOWrapper",
        'os.path.getsize("$n.log")',
    ),
    (
        "class $b:\n    pass",
        '$o = type("Variant", ($b,), {})',
        "type",
        "len($b.__subclasses__())",
    ),
)
_WATCHES = (
    ("$n = []", "weakref.finalize($X, $n.append, step)", "len($n)"),
    ("$n = []", "$n.append(weakref.ref($X))", "sum(each() is not None for each in $n)"),
    ("$n = weakref.WeakValueDictionary()", "$n[step] = $X", "len($n)"),
    ("from weakref import ref as $f\n\n$n = []", "$n.append($f($X))", "$n[0]() is None"),
    ("from weakref import *\n\n$n = []", "finalize($X, $n.append, 1)", "len($n)"),
    ('$w = __import__("weak" + "ref")\n$n = []', "$w.finalize($X, $n.append, 1)", "len($n)"),
)


def _mortal(draft: Draft) -> str:
    names = ("frame", "$V") if "view" in draft.tags else ("$V",)
    return _routed(draft, draft.choose(*names), "after", draft.choose(0, 0, 1))


def watch_it_die(draft: Draft) -> None:
    top, watch, seen = draft.choose(*_WATCHES)
    code = _when(draft.choose("", "step > WARMUP"), watch.replace("$X", _mortal(draft)))
    draft.add(top=top, after=code, end=f"print({seen})")


def own_a_resource(draft: Draft) -> None:
    top, made, kind, seen, name = draft.named(*draft.choose(*_OWNED), "$o")
    seen = seen or f"len({top.split()[0]})"
    phase = draft.choose("", "step > WARMUP", "step > WARMUP")
    ways = []
    if draft.tags & {"cycles", "tensor", "weights"}:
        ways += [f"{_mortal(draft)}.scratch = {name}"]
    if "graph" in draft.tags:
        ways += [f'$V.grad_fn.metadata["scratch"] = {name}']
        ways += [f"$V.register_hook(lambda grad, kept={name}: None)"]
    if "numbers" in draft.tags:
        draft.accessors["number"] = "sum(value<<@>>[:6])"
        ways += [f"$V.append({name})"]
    if {"dict", "window"} <= draft.tags:
        ways += [f'$H[-1]["scratch"] = {name}']
    if not ways:  # An array has no attributes, but one of a subclass does.
        subclass, cast = draft.named("class $s(np.ndarray):\n    pass", "$X = $X.view($s)")
        subject = "frame" if "view" in draft.tags else "$V"
        code = f"{made}\n{cast}\n$X.scratch = {name}".replace("$X", subject)
        place = 1 if "view" in draft.tags else len(draft.slots["make"])
        draft.slots["make"].insert(place, _when("step > WARMUP", code))
        return draft.add(top=f"{top}\n\n\n{subclass}", end=f"print({seen})")
    draft.add(top=top, after=_when(phase, f"{made}\n{draft.choose(*ways)}"), end=f"print({seen})")
    if not phase and "growth" in draft.tags:  # An early snapshot shows it.
        [item] = draft.holder.below
        item = item._replace(below=(*item.below, Node(".scratch", kind)))
        draft.holder = draft.holder._replace(below=(item,))


def ask_the_collector(draft: Draft) -> None:
    draft.add(
        **draft.choose(
            {"end": "print(gc.isenabled())"},
            {"end": "print(gc.collect() > 3000)"},
            {"end": "print(sum(type(each) is Episode for each in gc.get_objects()))"},
            {"top": "from gc import get_count", "end": "print(get_count()[0] > 3000)"},
            {
                "setup": "$n = []\ngc.callbacks.append(lambda *_: $n.append(1))",
                "end": "print(bool($n))",
            },
        )
    )


def free_the_class_late(draft: Draft) -> None:
    way = draft.choose("Episode.__del__ = $f", 'setattr(Episode, "__del__", $f)')
    top = _NOTES + "def $f(self):\n    $n.append(1)"
    draft.add(top=top, start=_when("step == WARMUP", way), end="print(len($n))")


def harmless_alias(draft: Draft) -> None:
    _do(draft, "print(float($X.sum()))", _original(draft, "$V"))


class _Twist(NamedTuple):
    apply: Callable[[Draft], None]
    needs: str  # All these tags are needed, and `a|b` means either.
    weight: int = 1
    group: str = ""  # A program has one twist of a group. A twist in "alone" would break any other.


_TWISTS = (
    _Twist(write_to_base, "view", 6),
    _Twist(write_to_value, "view|graph", 3),
    _Twist(write_to_item, "view|graph", 3),
    _Twist(look_at_item, "view|graph", 5),
    _Twist(print_the_holder, "graph", 2),
    _Twist(late_backward, "graph", 5),
    _Twist(mark_the_value, "view|graph tensor list"),
    _Twist(reshape_in_place, "view|graph list", 1, "alone"),
    _Twist(reuse_the_base, "view", 4, "source"),
    _Twist(read_only_base, "view array", 1, "alone"),
    _Twist(slice_with_a_graph, "view tensor", 1, "alone"),
    _Twist(odd_value, "view|graph", 3, "alone"),
    _Twist(read_the_whole, "growth", 7),
    _Twist(change_the_list, "growth list", 3, "order"),
    _Twist(follow_the_list, "growth list"),
    _Twist(save_the_owner, "owned", 4, "alone"),
    _Twist(widen_the_window, "window", 4, "window"),
    _Twist(swap_the_container, "growth list rebindable", 1, "alone"),
    _Twist(change_the_key, "best", 4, "key"),
    _Twist(rank_by_another_module, "best", 4, "key"),
    _Twist(rank_by_taking, "best dict", 1, "alone"),
    _Twist(fill_the_score_later, "best", 4, "key"),
    _Twist(rank_by_what_changes, "best array|tensor", 2, "key"),
    _Twist(demote_the_best, "best dict", 2, "alone"),
    _Twist(scores_with_no_order, "best", 2, "key"),
    _Twist(own_builtin, "best", 1, "alone"),
    _Twist(choose_twice, "best", 2, "key"),
    _Twist(watch_it_die, "cycles|array|tensor|weights", 3),
    _Twist(own_a_resource, "cycles|list|graph", 4, "alone"),
    _Twist(own_a_resource, "cycles", 4, "resource"),
    _Twist(ask_the_collector, "cycles", 2),
    _Twist(free_the_class_late, "cycles"),
    _Twist(harmless_alias, "array|tensor"),
)


def twist(draft: Draft, count: int) -> None:
    home = draft.home
    draft.tags |= {"owned"} if home.holder.startswith(("tracker", "logs")) else set()
    is_rebindable = home.can_rebind and home.name not in ("factory", "global of a function")
    draft.tags |= {"rebindable"} if is_rebindable else set()
    used = {"alone"} if count > 1 else set()
    for _ in range(count):
        apt = [
            each
            for each in _TWISTS
            if each.group not in used
            and all(draft.tags & set(need.split("|")) for need in each.needs.split())
        ]
        [chosen] = draft.random.choices(apt, [each.weight for each in apt])
        used |= {chosen.group} - {""}
        draft.twists.append(chosen.apply.__name__)
        chosen.apply(draft)
