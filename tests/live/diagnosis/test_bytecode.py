"""Limits are read from the code that runs, where there is no source."""

import json

from interpreters import ROOT

COMPARE = """
    import ast, inspect, json, sys
    sys.path.insert(0, sys.argv[1])
    from probe.limits.accesses import CALLS, accesses_in, last_name
    from probe.limits.bytecode import statements_of

    def told(body):
        return sorted({
            (a.line, a.action, last_name(a.subject), not a.limit, len(a.loops), not a.conditions)
            for a in accesses_in(body)
            if a.action != CALLS and last_name(a.subject) not in ("_", "_unreadable_")
        })

    def functions(code):
        for inner in filter(inspect.iscode, code.co_consts):
            yield inner
            yield from functions(inner)

    source = open("ceilings.py").read()
    bodies = {n.name: n.body for n in ast.walk(ast.parse(source)) if isinstance(n, ast.FunctionDef)}
    codes = [c for c in functions(compile(source, "<x>", "exec")) if c.co_name in ("add", "main")]
    print(json.dumps([[told(statements_of(c)), told(bodies[c.co_name])] for c in codes]))
"""
GENERATED = r'''
    import os, time
    exec("""if True:
        def remember(item):
            replay.append(item)
            log.append(os.urandom(10_000))
            if len(replay) > CAPACITY:
                replay.pop(0)

        class Ring:
            def __init__(self, size):
                self.size, self.at, self.items = size, 0, []

            def add(self, item):
                if len(self.items) < self.size:
                    self.items.append(item)
                else:
                    self.items[self.at] = item
                self.at = (self.at + 1) % self.size
    """)
    CAPACITY, replay, log, ring = 10_000, [], [], Ring(5000)
    while True:
        remember(os.urandom(20_000))
        ring.add(os.urandom(20_000))
        time.sleep(0.03)
'''


def test_bytecode_tells_of_the_same_accesses_as_the_source(workspace, any_python):
    workspace.job("ceilings.py")
    done = workspace.plain(any_python, workspace.write("c.py", COMPARE), ROOT / "src" / "stanch")
    assert done.returncode == 0, done.stderr
    for from_bytecode, from_source in json.loads(done.stdout):
        assert from_source and from_bytecode == from_source


def test_a_limit_in_generated_code_is_a_ceiling(workspace):
    workspace.start(workspace.write("job.py", GENERATED))
    report = workspace.report_when(lambda r: r["verdict"] == "leak" and len(r["findings"]) == 3)
    told = {f["holder"]: (f["verdict"], f["capacity"]) for f in report["findings"]}
    assert told == {
        "global log": ("leak", None),
        "global replay": ("bounded", 10_000),
        "global ring.items": ("bounded", 5000),
    }
