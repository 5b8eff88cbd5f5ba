"""Composes a small training loop that leaks, from a seed."""

import textwrap

from draft import MARK, Draft, Node, Program
from twists import twist

_RNG = "rng = np.random.default_rng($SEED)"
_MODEL = "torch.manual_seed($SEED)\nmodel = torch.nn.Linear(4, 1)"
_RECORD = "@dataclasses.dataclass\nclass Record:\n    step: int\n    value: object"
_NOISE = (
    {"setup": "$a = 0.1", "start": "$a *= 0.99", "end": 'print("rate", $a)'},
    {"start": 'if step % 10 == 0:\n    print(f"step {step}")'},
    {"setup": "$a = []", "update": "$a.append(step * 2)", "end": "print(sum($a), len($a))"},
    {"setup": '$a = {"steps": 0}', "update": '$a["steps"] += 1', "end": "print($a)"},
    {"top": "def $f(step):\n    return min(1.0, step / WARMUP)", "end": "print($f(step))"},
    {"setup": "$a = np.zeros(3)", "update": "$a[step % 3] += 1", "end": "print($a.tolist())"},
    {"start": 'if step == WARMUP:\n    print("warm-up is over")'},
    {"setup": "random.seed(1)\n$a = 0", "update": "$a += random.random()", "end": "print($a)"},
)


def _keep_in_list(draft: Draft, name: str, value: str, node: Node) -> None:
    shapes = ("bare",) * 7 + ("tuple", "dict", "dict", "record")
    shape = draft.choose(*shapes)
    item, draft.accessors["value"], kind, label = {
        "bare": ("%value", "@", "", ""),
        "tuple": ("(%step, %value)", "@[1]", "tuple", "[*]"),
        "dict": ('{"step": %step, "value": %value}', '@["value"]', "dict", "['value']"),
        "record": ("Record(%step, %value)", "@.value", "Record", ".value"),
    }[shape]
    draft.tags |= {"list", shape}
    draft.holder = Node("", "list", (Node("[*]", kind, (node._replace(label=label),)),))
    given = {"step": "step", "value": value}
    if shape == "bare":
        draft.holder = Node("", "list", (node._replace(label="[*]"),))
        del given["step"]
    store = draft.choose(*["$T.append(@)"] * 9, "$T.extend([@])").replace("@", item)
    draft.settle(name, "[]", store, **given)
    if shape == "record":
        draft.add(**{"module" if "$STORE" in draft.home.module else "top": _RECORD})
    draft.words["LAST"] = "value<<$H[-1]>>"
    draft.words["ALL"] = "$H" if shape == "bare" else "[value<<item>> for item in $H]"


def _value(draft: Draft, name: str, expression: str) -> str:
    """Return the value to store: a variable, or in a plain program often the expression itself."""
    if "plain" in draft.tags and draft.chance(0.6):
        return expression
    draft.words |= {"V": name, "MADE": expression}
    draft.add(make="$V = $MADE")
    return name


def _losses(draft: Draft) -> None:
    draft.cause = "autograd_retention"
    draft.tags |= {"graph", "tensor"}
    draft.add(setup=f"{_MODEL}\noptimizer = torch.optim.SGD(model.parameters(), lr=0.05)")
    draft.add(make="inputs = torch.randn(8, 4)\ntargets = inputs.sum(dim=1, keepdim=True)")
    made = draft.choose(
        "((model(inputs) - targets) ** 2).mean()",
        "torch.nn.functional.mse_loss(model(inputs), targets)",
        "criterion(model(inputs), targets)",
        "loss_of(model, inputs, targets)",
    )
    if made.startswith("criterion"):
        draft.add(setup="criterion = torch.nn.MSELoss()")
    if made.startswith("loss_of"):
        draft.add(top="def loss_of(net, x, y):\n    return (net(x) - y).abs().mean()")
    draft.words |= {"V": "loss", "MADE": made}
    draft.add(make="loss = $MADE", end="print(model.weight.tolist())")
    if slot := draft.choose("make", "make", "update", ""):
        draft.add(**{slot: "optimizer.zero_grad()\nloss.backward($RETAIN)\noptimizer.step()"})


def kept_losses(draft: Draft) -> None:
    _losses(draft)
    _keep_in_list(draft, draft.choose("losses", "history"), "loss", Node("", "Tensor"))
    draft.add(
        last=draft.choose(
            "print(torch.stack($ALL).mean().item())",
            "print(f'mean loss {sum($ALL) / len($H):.3f}')",
            "print(float(sum($ALL)) / len($H))",
            "print([float(each) for each in $ALL])",
            "print(np.mean([each.item() for each in $ALL]))",
            "print(min($ALL).item(), $LAST.item())",
            "print(torch.tensor($ALL).std().item())",
            'print(len($H), "steps")',
            'print("done")',
        )
    )


def running_total(draft: Draft) -> None:
    _losses(draft)
    draft.holder = Node("", "Tensor")
    store = draft.choose(*["$T += %value"] * 3, "$T = $T + %value", "$T = 0.9 * $T + 0.1 * %value")
    draft.settle("total", draft.choose("0", "0.0", "torch.zeros(())"), store, value="loss")
    draft.words["LAST"] = "$H"
    draft.add(
        last=draft.choose(
            "print(f'{$H / STEPS:.3f}')",
            "print(float($H) / STEPS)",
            "print($H.item())",
            "mean = $H / STEPS\nprint(mean.item())",
            'print("mean loss %.6f" % ($H / STEPS))',
        )
    )


def slices(draft: Draft) -> None:
    draft.cause = "view_pins_base"
    is_tensor = draft.chance(0.4)
    draft.tags |= {"view", "tensor" if is_tensor else "array"}
    fresh = "torch.randn(12, 20)" if is_tensor else "rng.normal(size=(12, 20))"
    draft.add(top="torch.manual_seed($SEED)" if is_tensor else _RNG)
    draft.words["FRESH"] = fresh
    source = draft.choose("$FRESH", "$FRESH", "$FRESH * 2 + 1", "observe()", "camera.read()")
    if source == "observe()":
        draft.add(top="def observe():\n    image = $FRESH\n    image[0] += 1\n    return image")
    if source == "camera.read()":
        draft.add(top="class Camera:\n    def read(self):\n        return $FRESH")
        draft.add(setup="camera = Camera()")
    cuts = ("[0]", "[0, :4]", "[:2]", "[-1]", "[:2, :3]", "[:, 0]", "[::4, ::2]", ".T[:9]")
    draft.words |= {"SOURCE": source, "CUT": draft.choose(*cuts, ".reshape(-1)[:8]")}
    if "plain" in draft.tags and draft.chance(0.25):
        value = _value(draft, "row", "($SOURCE)$CUT" if "+" in source else "$SOURCE$CUT")
    else:
        draft.add(make="frame = $SOURCE")
        value = _value(draft, "row", "frame$CUT")
        if draft.chance(0.5):
            draft.add(setup="level = 0.0", end="print(level)")
            draft.add(update="level += float(frame.mean())")
    node = Node("", "Tensor") if is_tensor else Node("", "ndarray", (Node(".base", "ndarray"),))
    _keep_in_list(draft, draft.choose("rows", "crops"), value, node)
    library = "torch" if is_tensor else "np"
    draft.add(
        last=draft.choose(
            f"print({library}.stack($ALL).mean().item())",
            f"print(float({library}.stack($ALL).mean()))",
            f"print({library}.concatenate($ALL).sum(0).tolist())",
            "print(sum(number<<item>> for item in $H))",
            "print([each.tolist() for each in $ALL])",
            "print(len($H), $LAST.tolist())",
            *["print(len($H))"] * ("plain" in draft.tags),
        )
    )


def _payload(draft: Draft) -> tuple[str, Node]:
    kind = draft.choose("array", "array", "tensor", "weights", "numbers")
    draft.tags.add(kind)
    draft.add(top=_RNG)
    if kind == "weights":
        draft.add(setup=_MODEL, make="with torch.no_grad():\n    model.weight += torch.randn(1, 4)")
        draft.accessors["number"] = 'value<<@>>["weight"].sum().item()'
        return "copy.deepcopy(model.state_dict())", Node(
            "", "OrderedDict", (Node("[*]", "Tensor"),)
        )
    if kind == "numbers":
        draft.accessors["number"] = "sum(value<<@>>)"
        return "rng.normal(size=6).tolist()", Node("", "list", (Node("[*]", "float"),))
    if kind == "tensor":
        draft.add(top="torch.manual_seed($SEED)")
        return "torch.randn(6)", Node("", "Tensor")
    return "rng.normal(size=6)", Node("", "ndarray")


def _read_the_tail(draft: Draft) -> None:
    draft.words["DEPTH"] = draft.choose("3", "WINDOW")
    draft.add(top="WINDOW = 4")
    reading = draft.choose(
        "print(number<<$H[-1]>>)",
        "print([number<<item>> for item in $H[-$DEPTH:]])",
        "print(np.mean([number<<item>> for item in $H[-$DEPTH:]]))",
        "for item in $H[-$DEPTH:]:\n    print(number<<item>>)",
    )
    draft.add(last=reading)
    if draft.chance(0.5):
        draft.add(update="if step % 6 == 5:\n" + textwrap.indent(reading, "    "))


def window(draft: Draft) -> None:
    draft.cause = "container_growth"
    draft.tags |= {"growth", "window"}
    made, node = _payload(draft)
    _keep_in_list(draft, draft.choose("states", "history"), _value(draft, "sample", made), node)
    _read_the_tail(draft)


def joined(draft: Draft) -> None:
    draft.cause = "container_growth"
    draft.tags |= {"growth", "window", "joined"}
    draft.holder = Node("", "ndarray")
    draft.add(top=_RNG, make="sample = rng.normal(size=(1, 6))")
    store = draft.choose("$T = np.concatenate([$T, %value])", "$T = np.vstack([$T, %value])")
    draft.settle("trace", "np.zeros((0, 6))", store, value="sample")
    _read_the_tail(draft)


def best(draft: Draft) -> None:
    draft.cause = "container_growth"
    draft.tags |= {"growth", "best", "list"}
    made, node = _payload(draft)
    value = _value(draft, "candidate", made)
    draft.add(make="score = $SCORE")
    if draft.chance(0.65):
        draft.tags.add("dict")
        item = '{"score": %score, "step": %step, "value": %value}'
        draft.accessors |= {"value": '@["value"]', "score": '@["score"]', "step": '@["step"]'}
        below = (node._replace(label="['value']"), Node("['score']", "float"))
        kind, getter = "dict", 'operator.itemgetter("score")'
    else:
        item = "(%score, %step, %value)"
        draft.accessors |= {"value": "@[2]", "score": "@[0]", "step": "@[1]"}
        below = (node._replace(label="[*]"), Node("[*]", "float"))
        kind, getter = "tuple", "operator.itemgetter(0)"
    draft.holder = Node("", "list", (Node("[*]", kind, below),))
    draft.settle("trials", "[]", f"$T.append({item})", score="score", step="step", value=value)
    key = draft.choose(*["lambda trial: score<<trial>>"] * 3, getter, "score_of")
    draft.add(top="def score_of(trial):\n    return score<<trial>>" * (key == "score_of"))
    draft.words |= {"KEY": key, "LAST": "value<<$H[-1]>>"}
    draft.words["SCORE"] = draft.choose("float(rng.normal())", "round(float(rng.random()), 1)")
    one = ("max($H, key=$KEY)", "max($H, key=$KEY)", "min($H, key=$KEY)")
    draft.words["BEST"] = draft.choose(*one, "sorted($H, key=$KEY)[-1]")
    if "plain" in draft.tags and draft.chance(0.25):
        top = draft.choose("sorted($H, key=$KEY)[-3:]", "sorted($H, key=$KEY, reverse=True)[:2]")
        draft.add(last=f"for winner in {top}:\n    print(step<<winner>>, number<<winner>>)")
    else:
        draft.add(last="winner = $BEST\nprint(step<<winner>>, number<<winner>>)")


def cycles(draft: Draft) -> None:
    draft.cause = "cyclic_garbage"
    draft.tags.add("cycles")
    draft.scope = draft.choose("module", "main")
    link = draft.choose(
        "self.on_end = self.reward",
        "self.root = self",
        'self.children = [{"parent": self}]',
        "self.hook = lambda: self.frames",
    )
    # The many lists make the collector run several times even in a short program.
    code = (
        "class Episode:\n    def __init__(self):\n        self.frames = rng.random(6)\n"
        f"        self.moves = [[turn] for turn in range(150)]\n        {link}\n\n"
        "    def reward(self):\n        return float(self.frames.sum())"
    )
    if draft.chance(0.25):
        draft.add(module=f"{_RNG}\n\n\n{code}", top="from state import Episode")
    else:
        draft.add(top=f"{_RNG}\n\n\n{code}")
    draft.add(setup=draft.choose(*["gc.disable()"] * 4, "gc.set_threshold(100000)"))
    draft.add(setup="rewards = []", store=f"episode = Episode(){MARK}")
    draft.add(update="rewards.append(episode.reward())")
    draft.add(last=draft.choose("print(np.mean(rewards))", "print(max(rewards), len(rewards))"))
    draft.words["V"] = "episode"


_FAMILIES = (*[kept_losses, window, best] * 3, *[running_total, cycles] * 2, *[slices] * 5, joined)


def generate(seed: int) -> Program:
    draft = Draft(seed)
    [count] = draft.random.choices((0, 1, 2, 3), (40, 40, 14, 6))
    draft.tags |= set() if count else {"plain"}
    family = draft.choose(*_FAMILIES)
    draft.parts.append(family.__name__)
    family(draft)
    for noise in draft.random.sample(_NOISE, draft.choose(0, 1, 2)):
        draft.add(**noise)
    twist(draft, count)
    return draft.finish()


def _textbook(name: str, cause: str, holder: Node, text: str) -> Program:
    text = textwrap.dedent(text).lstrip("\n")
    [line] = [number for number, each in enumerate(text.splitlines(), 1) if MARK in each]
    files = {"train.py": text.replace(MARK, "")}
    return Program(name, files, cause, ("train.py", line), line, [holder])


_TRAINING = """
    import torch

    torch.manual_seed(0)
    model = torch.nn.Linear(4, 1)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.05)
    {}
    for step in range(36):
        inputs = torch.randn(8, 4)
        loss = ((model(inputs) - inputs.sum(dim=1, keepdim=True)) ** 2).mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        {}  # <- keeps
    {}
"""
TEXTBOOK = (
    _textbook(
        "a kept loss",
        "autograd_retention",
        Node("global losses", "list", (Node("[*]", "Tensor"),)),
        _TRAINING.format(
            "losses = []", "losses.append(loss)", "print(torch.stack(losses).mean().item())"
        ),
    ),
    _textbook(
        "a running total",
        "autograd_retention",
        Node("global total", "Tensor"),
        _TRAINING.format("total = 0.0", "total += loss", 'print(f"{total / 36:.3f}")'),
    ),
    _textbook(
        "a slice",
        "view_pins_base",
        Node("global rows", "list", (Node("[*]", "ndarray", (Node(".base", "ndarray"),)),)),
        """
        import numpy as np

        rng = np.random.default_rng(0)
        rows = []
        for step in range(36):
            rows.append(rng.normal(size=1000)[:4])  # <- keeps
        print(np.stack(rows).mean())
        """,
    ),
)
