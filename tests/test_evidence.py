"""What `stanch fix` may call harmless. Each trap would change the job's results if it were patched.

The tensor or the container is on the line that ends in `# here`. A second file follows `# NAME.py`.
"""

import ast
import re
import textwrap

import pytest

from stanch.treat.evidence.gradients import where_gradient_may_flow
from stanch.treat.evidence.project import Project, Use
from stanch.treat.evidence.pyplot import where_closed_figure_is_missed
from stanch.treat.evidence.reach import (
    choice_in,
    reach_of,
    where_changed_by_place,
    where_seen_unnamed,
)
from stanch.treat.evidence.reading import reads_of
from stanch.treat.evidence.tracing import where_tracing_matters
from stanch.treat.evidence.views import where_base_may_change

IMPORTS = "import torch, numpy as np, matplotlib.pyplot as plt\n"
GRADIENT_TRAPS = {
    "a function of a package": """
        from utils.meta import finish
        total = 0
        total += loss  # here
        finish(model, [total])
        # utils/meta.py
        def finish(model, terms):
            (model.weight.sum() + torch.stack(terms).mean()).backward()
    """,
    "an import that runs only at the end": """
        class Trainer:
            def __init__(self): self.terms = []
            def step(self, loss):
                self.terms.append(loss)  # here
            def end(self):
                import later
                later.learn(self)
        # later.py
        def learn(trainer): sum(trainer.terms).backward()
    """,
    "a function under another name": """
        from helpers import learn as report
        kept = []
        kept.append(loss)  # here
        report(kept)
        # helpers.py
        def learn(losses): sum(losses).backward()
    """,
    "a global that another file imports": """
        import helpers
        kept = []
        kept.append(loss)  # here
        # helpers.py
        from train import kept as terms
        def learn(): sum(terms).backward()
    """,
    "a list that is another file's": """
        from helpers import terms
        terms.append(loss)  # here
        # helpers.py
        terms = []
        def learn(): sum(terms).backward()
    """,
    "the caller's list": """
        def step(history):
            history.append(loss)  # here
        def main():
            terms = []
            step(terms)
            sum(terms).backward()
    """,
    "an alias that was made before": """
        def main():
            terms = []
            history = terms
            history.append(loss)  # here
            sum(terms).backward()
    """,
    "a library that differentiates": """
        def main(accelerator):
            total = 0
            total += loss  # here
            accelerator.finish(total)
    """,
    "autograd's function": """
        def main():
            kept = []
            kept.append(loss)  # here
            print(torch.autograd.grad(kept, weights))
    """,
    "a framework as the caller": """
        import lightning
        class Model(lightning.LightningModule):
            def step(self, loss):
                self.total = self.total + loss  # here
                return {"loss": self.total}
    """,
    "a closure for an optimizer": """
        def main(solver):
            kept = []
            kept.append(loss)  # here
            solver.run(lambda: sum(kept))
    """,
    "an attribute by its name": """
        class Meter:
            def add(self, loss):
                self.penalty = self.penalty + loss  # here
        for name in ["penalty"]: getattr(meter, name).backward()
    """,
    "all attributes at once": """
        class Meter:
            def add(self, loss):
                self.penalty = self.penalty + loss  # here
            def learn(self): sum(vars(self).values()).backward()
    """,
    "a record": """
        import dataclasses
        @dataclasses.dataclass
        class Batch:
            terms: list
            def learn(self): sum(self.terms).backward()
        def main():
            kept = []
            kept.append(loss)  # here
            Batch(kept).learn()
    """,
    "a generator": """
        def losses():
            total = 0
            total = total + loss  # here
            yield total
        for each in losses(): each.backward()
    """,
    "a recurrent state": """
        def main():
            cell, state = torch.nn.GRUCell(4, 4), torch.zeros(4)
            state = cell(x, state)  # here
            cell(y, state).sum().backward()
    """,
    "an attribute of a library's object": """
        def hook(outputs):
            outputs.loss = outputs.loss + penalty  # here
    """,
    "an inherited constructor": """
        class Base:
            def __init__(self, terms): self.terms = terms
            def learn(self): sum(self.terms).backward()
        class Agent(Base): pass
        kept = []
        kept.append(loss)  # here
        Agent(kept)
    """,
    "two classes that are named like their base": """
        import other
        class Dataset(torch.utils.data.Dataset): pass
        kept = []
        kept.append(loss)  # here
        Dataset(kept)
        # other.py
        class Dataset(torch.utils.data.Dataset): pass
    """,
    "a list in a literal": """
        terms = []
        logs = {"terms": terms}
        logs["terms"].append(loss)  # here
        sum(terms).backward()
    """,
    "a queue to another thread": """
        import queue
        work = queue.Queue()
        def act():
            work.put(loss)  # here
        def learn(): work.get().backward()
    """,
}
NO_GRADIENT = {
    "a mean that is printed": """
        def main():
            losses = []
            losses.append(loss)  # here
            loss.backward()
            print(f"{torch.stack(losses[-100:]).mean():.3f}", sum(losses) / len(losses))
    """,
    "a meter in another file": """
        from meters import Meter
        def main(writer):
            meter, total = Meter(), 0
            total += loss  # here
            meter.note(total)
            writer.add_scalar("loss", meter.mean(), 1)
            loss.backward()
        # meters.py
        class Meter:
            def note(self, value): self.last = value
            def mean(self): return self.last / 2
    """,
    "a history that is returned and plotted": """
        def train():
            history = {"loss": []}
            history["loss"].append(loss)  # here
            return history
        plt.plot([each.item() for each in train()["loss"]])
    """,
    "a local of the same name elsewhere": """
        def evaluate():
            total = 0
            total += loss  # here
            return float(total)
        def learn():
            total = loss + penalty
            total.backward()
    """,
    "a state that is only acted on": """
        def main():
            cell, state = torch.nn.GRUCell(4, 4), torch.zeros(4)
            state = cell(x, state)  # here
            env.step(state.argmax().item())
    """,
}


def project_of(workspace, text):
    main, *others = re.split(r"(?m)^# (\S+\.py)\n", textwrap.dedent(text))
    for name, source in zip(others[::2], others[1::2], strict=True):
        workspace.write(name, IMPORTS + source)
    return Project([str(workspace.write("train.py", IMPORTS + main))])


def marked(project):
    """The container, and what is stored."""
    code = project.files[0]
    [line] = [n for n, text in enumerate(code.text.splitlines(), 1) if text.endswith(b"# here")]
    match next(node for node in code.all(ast.stmt) if node.lineno == line):
        case ast.Expr(value=call):
            return Use(code, call.func.value), Use(code, call.args[0])
        case statement:
            return None, Use(code, statement.value)


@pytest.mark.parametrize("name", [*GRADIENT_TRAPS, *NO_GRADIENT])
def test_detaching_is_harmless_only_where_no_gradient_can_flow(workspace, name):
    project = project_of(workspace, (GRADIENT_TRAPS | NO_GRADIENT)[name])
    place = where_gradient_may_flow(project, marked(project)[1])
    assert bool(place) == (name in GRADIENT_TRAPS), place


def test_the_doubt_names_the_line_that_differentiates(workspace):
    project = project_of(workspace, GRADIENT_TRAPS["a function of a package"])
    assert where_gradient_may_flow(project, marked(project)[1]) == "meta.py:3"


@pytest.mark.parametrize(
    ("ending", "is_trap"),
    [
        ("", False),
        ("plt.figure(); plt.plot([1]); plt.savefig('final.png')", False),
        ("plt.savefig('latest.png')", True),
        ("plt.figure(); draw(); plt.savefig('latest.png')", True),
        ("plt.figure()\nfor _ in range(9): plt.plot([1]); draw()", True),
        ("draw(); wandb.log({'curve': plt})", True),
        ("plt.gca().set_title('last')", True),
        ("plt.figure(); plt.show()", True),
        ("plt.figure(1); plt.savefig('first.png')", True),
        ("if wanted: plt.figure()\nplt.savefig('latest.png')", True),
        ("import other\n# other.py\nfrom matplotlib.pyplot import savefig\nsavefig('x')", True),
    ],
)
def test_closing_figures_is_harmless_only_if_none_is_used_later(workspace, ending, is_trap):
    start = "plt.switch_backend('Agg')\ndef draw():\n    plt.figure()\n    plt.savefig('a.png')\n"
    assert bool(where_closed_figure_is_missed(project_of(workspace, start + ending))) == is_trap


@pytest.mark.parametrize(
    ("before", "after", "is_trap"),
    [
        ("frame = render()", "print(len(frame), frame.mean())", False),
        ("frame = render(); frame /= 255", "", False),
        ("frame = render()", "frame /= 255", True),
        ("frame = render()", "frame[0] = 1", True),
        ("frame = render()", "frame.clamp_(0)", True),
        ("frame = render()", "normalise(frame)", True),
        ("whole = render(); frame = whole[0]", "whole[:] = 0", True),
        ("frame = given", "", True),
        ("pass", "", True),  # a global
        ("frame = render()", "return frame, 1", True),
        ("frame = given", "pass\nstep(render())", False),
        ("frame = given", "pass\nscreen = render()\nstep(screen)\nscreen *= 2", True),
    ],
)
def test_copying_a_view_is_harmless_only_if_its_base_stays(workspace, before, after, is_trap):
    text = f"def step(given):\n    {before}\n    crops.append(frame[:4])  # here\n    {after}"
    project = project_of(workspace, text)
    assert bool(where_base_may_change(project, marked(project)[1])) == is_trap


@pytest.mark.parametrize(("each_pass", "is_trap"), [("pass", True), ("frame = render()", False)])
def test_a_loop_writes_the_same_base_again_unless_it_makes_one(workspace, each_pass, is_trap):
    text = f"""
        frame = render()
        for row in range(9):
            {each_pass}
            frame[row] = 1
            crops.append(frame[:4])  # here
    """
    project = project_of(workspace, text)
    assert bool(where_base_may_change(project, marked(project)[1])) == is_trap


@pytest.mark.parametrize(
    ("ending", "reads"),
    [
        ("print(len(returns))", []),
        ("print(np.mean(returns[-100:]), returns[-1])", [False, False]),
        ("random.sample(returns, 32)", [False]),
        ("np.mean(returns)", [True]),
        ("np.save('log', returns[10:])", [True]),
        ("def save(model, path): pass\nnp.save('log', returns)", [True]),
        ("best = [r for r in returns]", [True]),
        ("def report(values): json.dump(values, file)\nreport(returns)", [True]),
    ],
)
def test_a_list_is_known_to_be_read_whole_under_its_callers_name(workspace, ending, reads):
    start = "def step(history):\n    history.append(1)  # here\nreturns = []\nstep(returns)\n"
    project = project_of(workspace, start + ending)
    assert [read.is_whole for read in reads_of(project, marked(project)[0])] == reads


@pytest.mark.parametrize(
    ("body", "is_trap"),
    [
        ("return tf.tanh(model(x) * scale + RATE)", False),
        ("return helper(x) * scale", False),
        ("return x + np.random.rand()", True),
        ("return x + tf.random.normal((), seed=1)", True),
        ("log.append(scale)", True),
        ("return x * epsilon", True),
        ("return noisy(x)", True),
        ("return x if scale > 1 else -x", True),
        ("return x / x.shape[0]", True),
    ],
)
def test_tracing_once_is_harmless_only_if_no_python_runs_for_its_effect(workspace, body, is_trap):
    text = f"""
        import random, tensorflow as tf
        RATE, log, epsilon = 0.1, [], 1.0
        model = tf.keras.Sequential()
        def helper(x): return tf.square(x)
        def noisy(x): return x * random.random()
        def act(x, scale): {body}
        for step in range(9):
            epsilon *= 0.9
            act(batch, step)
    """
    project = project_of(workspace, text)
    [act] = project.definitions("act")
    assert bool(where_tracing_matters(project, act, ["scale"], any_shape=True)) == is_trap


@pytest.mark.parametrize(
    ("text", "reads"),
    [
        ("def run(seen=[]):\n    seen.append(1)  # here\n    return seen[-2]\nrun()", [False]),
        ("ALL = []\ndef run(seen=ALL):\n    seen.append(1)  # here\nrun(); sum(ALL)", [True, True]),
        ("logs = {'a': [load()], 'b': []}\nlogs['a'].append(1)  # here\nsum(logs['b'])", []),
        ("logs = {'a': [load()], 'b': []}\nlogs['a'].append(1)  # here\nsum(logs['a'])", [True]),
    ],
)
def test_a_default_argument_and_one_key_of_a_dict_are_followed(workspace, text, reads):
    project = project_of(workspace, text)
    assert [read.is_whole for read in reads_of(project, marked(project)[0])] == reads


@pytest.mark.parametrize(
    ("ending", "reach"),
    [
        ("kept[-1] - kept[-3]", ("3", True)),
        ("if kept and ready: np.mean(kept[-WINDOW:])", ("WINDOW", True)),
        ("for WINDOW in (1, 9): np.mean(kept[-WINDOW:])", ("WINDOW", False)),
        ("kept[-WINDOW:], kept[-9]", None),
        ("def report(WINDOW): return kept[-WINDOW:]", None),
        ("kept[-1], kept[0]", None),
        ("kept[-0:]", None),
        ("kept[-5:-1]", None),
        ("kept[-1], kept.pop()", None),
        ("kept[-1], 3 in kept", None),
        ("def get(): return kept\nmine = get()\nmine[-2]", ("2", True)),
        ("def get(): return kept\nmine = get()\nmine[-2], sum(get())", None),
        ("", None),
    ],
)
def test_old_items_are_out_of_reach_only_if_every_read_is_near_the_end(workspace, ending, reach):
    project = project_of(workspace, f"WINDOW, kept = 4, []\nkept.append(1)  # here\n{ending}")
    container = marked(project)[0]
    assert reach_of(project, container, reads_of(project, container)) == reach


@pytest.mark.parametrize(
    ("base", "ending", "is_trap"),
    [
        ("object", "main(**vars(parser.parse_args()))", False),
        ("object", "torch.save(Agent(), 'agent.pt')", True),
        ("keras.callbacks.Callback", "import keras", True),
        ("object", "del Agent().kept[-1]", True),
        ("object", "Agent().kept[0] = 1", True),
    ],
)
def test_items_out_of_reach_may_yet_be_saved_or_uncovered(workspace, base, ending, is_trap):
    text = f"""
        class Agent({base}):
            def __init__(self): self.kept = []
            def step(self):
                self.kept.append(1)  # here
                return self.kept[-1]
        {ending}
    """
    project = project_of(workspace, text)
    checks = (where_seen_unnamed, where_changed_by_place)
    assert any(check(project, marked(project)[0]) for check in checks) == is_trap


@pytest.mark.parametrize(
    ("ending", "choice"),
    [
        ("min(runs, key=lambda run: abs(run[0]))", "min"),
        ("sorted(runs, reverse=True)[:3]", "sorted[:3]"),
        ("sorted(runs)[-1]", "sorted[-1:]"),
        ("sorted(runs)[1:]", None),
        ("sorted(runs)", None),
        ("min(runs, key=lambda run: abs(run[0] - target))", None),
        ("max(runs, others)", None),
    ],
)
def test_the_best_can_be_chosen_early_only_by_a_rule_that_stands(workspace, ending, choice):
    project = project_of(workspace, f"runs = []\nruns.append(1)  # here\n{ending}")
    container = marked(project)[0]
    found = choice_in(*reads_of(project, container), container)
    assert (found and found.function + found.part) == choice
