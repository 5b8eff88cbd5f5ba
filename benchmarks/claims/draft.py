"""A program while it is being composed, and the places where its holder may live.

Code is written as templates. `$a` is a name that is new in each piece. `$WORD` is filled in at the
very end, so a twist can still change it. `number<<x>>` is the draft's way to get a number from the
item `x`, and the draft's other accessors are written likewise.
"""

import random
import re
import textwrap
from collections import defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

MARK = "  # <- keeps"
_LOOP = ("start", "make", "before", "store", "after", "update")
_NAMES = ("other", "spare", "extra", "recent", "current", "held", "latest", "shared", "aux", "ref")
_PACKAGES = ("collections", "contextlib", "copy", "dataclasses", "functools", "gc")
_PACKAGES += ("heapq", "io", "itertools", "math", "operator", "os", "pickle", "random")
_PACKAGES += ("sys", "tempfile", "types", "weakref", "np", "torch")


class Node(NamedTuple):
    """What a snapshot shows at one step of a path."""

    label: str
    type: str
    below: tuple["Node", ...] = ()


@dataclass
class Program:
    name: str
    files: dict[str, str]  # `train.py` is the file to run.
    cause: str
    keeps: tuple[str, int]  # the file and line that store into the holder
    call: int  # This line of the loop leads to the store.
    path: list[Node]  # The path leads down to the holder, and is empty for garbage.
    parts: list[str] = field(default_factory=list)
    twists: list[str] = field(default_factory=list)


class Home(NamedTuple):
    name: str
    path: str  # The steps are `label:type`, with the holder's type left out.
    holder: str = "$NAME"  # The loop uses this name for the holder.
    target: str = ""  # The store uses this name for the holder, if it differs.
    by_name: tuple[str, ...] = ()  # These expressions reach the holder indirectly, as by getattr.
    scope: str = ""  # This is "module" or "main", if the home needs a certain scope.
    call: str = ""  # This calls the function that contains the store.
    top: str = ""
    setup: str = ""
    module: str = ""
    can_rebind: bool = True


_TRACKER = "class Tracker:\n    def __init__(self):\n        self.$NAME = $EMPTY\n"
_OF_GLOBALS = ('globals()["$NAME"]', 'eval("$NAME")', 'getattr(sys.modules[__name__], "$NAME")')
_OF_LOCALS = ('locals()["$NAME"]', 'vars()["$NAME"]', 'sys._getframe().f_locals["$NAME"]')
_OF_LOGS = ("next(iter(logs.values()))", 'logs.get("$NAME")', '{**logs}["$NAME"]')
_OF_LOGS += ('dict(logs)["$NAME"]', 'logs["$NAME".lower()]', "list(logs.items())[0][1]")
_OF_TRACKER = ('getattr(tracker, "$NAME")', 'vars(tracker)["$NAME"]', 'tracker.__dict__["$NAME"]')
_OF_TRACKER += ('operator.attrgetter("$NAME")(tracker)', "copy.copy(tracker).$NAME")
_OF_TRACKER += ("next(iter(vars(tracker).values()))", "tracker.__reduce_ex__(2)[2]['$NAME']")
_OF_STATE = ('getattr(state, "$NAME")', 'vars(state)["$NAME"]', '__import__("state").$NAME')
_PLAIN = "$NAME = $EMPTY"

HOMES = (
    *[Home("global", "global $NAME", by_name=_OF_GLOBALS, scope="module", setup=_PLAIN)] * 3,
    *[Home("local", "main() local $NAME", by_name=_OF_LOCALS, scope="main", setup=_PLAIN)] * 2,
    Home("returned", "train() local $NAME", by_name=_OF_LOCALS, scope="returns", setup=_PLAIN),
    Home("parameter", "global result", by_name=_OF_LOCALS, scope="is given", can_rebind=False),
    Home(
        "global of a function",
        "global $NAME",
        by_name=_OF_GLOBALS,
        call="record($ARGS)",
        top="$NAME = $EMPTY\n\n\ndef record($PARAMS):\n    $GLOBAL\n    $STORE",
    ),
    Home(
        "argument",
        "$ROOT $NAME",
        target="into",
        by_name=('locals()["$NAME"]',),
        call="record($NAME, $ARGS)",
        top="def record(into, $PARAMS):\n    $STORE",
        setup=_PLAIN,
        can_rebind=False,
    ),
    Home(
        "closure",
        "main() local $NAME",
        by_name=_OF_LOCALS,
        scope="main",
        call="record($ARGS)",
        setup="$NAME = $EMPTY\n\ndef record($PARAMS):\n    $NONLOCAL\n    $STORE\n",
    ),
    Home(
        "factory",
        "$ROOT record:function| -> closure $NAME",
        holder="so_far()",
        target="$NAME",
        by_name=("record.__closure__[0].cell_contents",),
        call="record($ARGS)",
        top="def recorder():\n    $NAME = $EMPTY\n\n    def record($PARAMS):\n        $NONLOCAL\n"
        "        $STORE\n\n    return record, lambda: $NAME",
        setup="record, so_far = recorder()",
    ),
    Home(
        "default",
        "global record:function| -> default $NAME",
        holder="seen",
        target="$NAME",
        by_name=("record.__defaults__[0]",),
        call="seen = record($ARGS)",
        top="def record($PARAMS, $NAME=$EMPTY):\n    $STORE\n    return $NAME",
        can_rebind=False,
    ),
    Home(
        "attribute",
        "$ROOT tracker:Tracker|.$NAME",
        holder="tracker.$NAME",
        by_name=_OF_TRACKER,
        top=_TRACKER,
        setup="tracker = Tracker()",
    ),
    Home(
        "method",
        "$ROOT tracker:Tracker|.$NAME",
        holder="tracker.$NAME",
        target="self.$NAME",
        by_name=_OF_TRACKER,
        call="tracker.record($ARGS)",
        top=_TRACKER + "\n    def record(self, $PARAMS):\n        $STORE",
        setup="tracker = Tracker()",
    ),
    Home(
        "class attribute",
        "global Stats:type|.$NAME",
        holder="Stats.$NAME",
        by_name=('getattr(Stats, "$NAME")', 'vars(Stats)["$NAME"]', "Stats().$NAME"),
        top="class Stats:\n    $NAME = $EMPTY",
    ),
    Home(
        "dict of lists",
        "$ROOT logs:dict|['$NAME']",
        holder='logs["$NAME"]',
        by_name=_OF_LOGS,
        setup='logs = {"$NAME": $EMPTY, "notes": []}',
    ),
    Home(
        "other module",
        "global state.$NAME",
        holder="state.$NAME",
        by_name=_OF_STATE,
        top="import state",
        module=_PLAIN,
    ),
    Home(
        "imported name",
        "global $NAME",
        by_name=('__import__("state").$NAME', 'sys.modules["state"].$NAME'),
        top="from state import $NAME",
        module=_PLAIN,
        can_rebind=False,
    ),
    Home(
        "function of another module",
        "global state.$NAME",
        holder="state.$NAME",
        target="$NAME",
        by_name=_OF_STATE,
        call="state.record($ARGS)",
        top="import state",
        module="$NAME = $EMPTY\n\n\ndef record($PARAMS):\n    $GLOBAL\n    $STORE",
    ),
)


def indented(code: str) -> str:
    return textwrap.indent(code, "    ")


class Draft:
    def __init__(self, seed: int) -> None:
        self.random = random.Random(seed)
        self.seed, self.cause, self.home, self.scope = seed, "", HOMES[0], "module"
        self.tags: set[str] = set()  # The tags are facts about the program that twists may rely on.
        self.slots: dict[str, list[str]] = defaultdict(list)
        self.words = {"SEED": str(seed), "GLOBAL": "", "NONLOCAL": "", "RETAIN": ""}
        self.accessors = {"value": "@", "number": "float(value<<@>>.sum())"}
        self.holder: Node | None = None
        self.rebound: list[str] = []  # The loop assigns to these globals.
        self.parts: list[str] = []
        self.twists: list[str] = []
        self._names = 0

    def choose(self, *options):
        return self.random.choice(options)

    def chance(self, share: float) -> bool:
        return self.random.random() < share

    def named(self, *pieces: str) -> list[str]:
        """Fill in the pieces' new names, using the same name for the same `$a` in all of them."""
        names: dict[str, str] = {}

        def name(match: re.Match) -> str:
            if match[1] not in names:
                self._names += 1
                names[match[1]] = f"{self.choose(*_NAMES)}_{self._names}"
            return names[match[1]]

        return [re.sub(r"\$([a-z])\b", name, piece) for piece in pieces]

    def add(self, **slots: str) -> None:
        for slot, code in zip(slots, self.named(*slots.values()), strict=True):
            self.slots[slot] += [code] if code else []

    def settle(self, name: str, empty: str, store: str, **given: str) -> None:
        """Choose where the holder lives. `given` has the loop's expression for each stored name."""
        rebinds = "list" not in self.tags
        home = self.home = self.choose(*(h for h in HOMES if h.can_rebind or not rebinds))
        self.scope = home.scope or self.choose("module", "main")
        self.parts.append(home.name)
        if not home.call:
            store = re.sub(r"%(\w+)", lambda match: given[match[1]], store)
        self.words |= {
            "NAME": name,
            "EMPTY": empty,
            "H": home.holder,
            "T": home.target or home.holder,
            "ROOT": "global" if self.scope == "module" else "main() local",
            "STORE": store.replace("%", "") + MARK,
            "PARAMS": ", ".join(given),
            "ARGS": ", ".join(given.values()),
        }
        if rebinds:
            self.words |= {"GLOBAL": "global $NAME", "NONLOCAL": "nonlocal $NAME"}
        self.add(top=home.top, setup=home.setup, module=home.module, store=home.call or "$STORE")

    def filled(self, code: str) -> str:
        def access(match: re.Match) -> str:
            return self.accessors[match[1]].replace("@", match[2])

        while "$" in code or "<<" in code:
            code = re.sub(r"\$(\w+)", lambda match: self.words[match[1]], code)
            code = re.sub(r"(\w+)<<((?:(?!<<).)*?)>>", access, code)
        return re.sub(r"(?m)^ +\n", "", code)

    def _text(self, *slots: str) -> str:
        return "\n".join(code for slot in slots for code in self.slots[slot])

    def _script(self) -> str:
        self.slots["store"][0] += "  # <- call"
        loop = f"for step in range(STEPS):\n{indented(self._text(*_LOOP))}"
        work = "\n".join(filter(None, [self._text("early", "setup"), loop, self._text("end")]))
        last = self._text("last")
        if self.scope != "module":
            work = indented("".join(f"global {name}\n" for name in self.rebound) + work)
        outside = re.sub(r"\$H\b", "result", self._expanded(last))
        body = {
            "module": f"{work}\n{last}",
            "main": f"def main():\n{work}\n{indented(last)}\n\n\n"
            'if __name__ == "__main__":\n    main()',
            "returns": f"def train():\n{work}\n    return $H\n\n\nresult = train()\n{outside}",
            "is given": f"def train($NAME):\n{work}\n\n\nresult = $EMPTY\ntrain(result)\n{outside}",
        }[self.scope]
        return "\n\n\n".join(["STEPS = 36\nWARMUP = 20", *self.slots["top"], body])

    def _expanded(self, code: str) -> str:
        """Fill in all but the holder, which has another name outside the function."""
        holder, self.words["H"] = self.words.get("H", ""), "\0"
        code, self.words["H"] = self.filled(code), holder
        return code.replace("\0", "$H")

    def finish(self) -> Program:
        texts = {"train.py": self._script(), "state.py": self._text("module")}
        files = {name: _with_imports(self.filled(text)) for name, text in texts.items() if text}

        def find(mark: str) -> tuple[str, int]:
            [place] = [
                (name, number)
                for name, text in files.items()
                for number, line in enumerate(text.splitlines(), 1)
                if mark in line
            ]
            return place

        keeps, call, path = find(MARK), find("# <- call")[1], []
        if self.holder:
            *owners, label = self.filled(self.home.path).split("|")
            path = [*(Node(*each.split(":")) for each in owners), self.holder._replace(label=label)]
        files = {name: re.sub(r"  # <- \w+", "", text) for name, text in files.items()}
        name = f"seed {self.seed}"
        return Program(name, files, self.cause, keeps, call, path, self.parts, self.twists)


def _with_imports(text: str) -> str:
    used = [name for name in _PACKAGES if re.search(rf"(?<![\w.]){name}\.", text)]
    lines = [f"import {name}\n".replace("import np", "import numpy as np") for name in used]
    return "".join(lines) + "\n" * bool(lines) + text + "\n"
