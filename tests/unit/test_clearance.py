"""Which patches are said to keep the results. Each trap could change them if it were patched."""

import textwrap
from functools import partial

import pytest
from marked_code import marked, project_of

from stanch.treat.clearance import shapes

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
    "a total that began as another": """
        terms = 0
        terms += penalty * 2
        total = terms
        total += loss  # here
        terms.backward()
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
            print(f"{torch.stack(losses[-100:]).mean():.3f}", float(sum(losses) / len(losses)))
    """,
    "a meter in another file": """
        from meters import Meter
        def main(writer):
            meter, total = Meter(), 0
            total += loss  # here
            meter.note(total)
            writer.add_scalar("loss", meter.half(), 1)
            loss.backward()
        # meters.py
        class Meter:
            def note(self, value): self.last = value
            def half(self): return self.last / 2
    """,
    "a history that is returned and plotted": """
        def train():
            history = {"loss": [], "rate": []}
            history["loss"].append(loss)  # here
            plot(history["rate"])
            return history
        plot([each.item() for each in train()["loss"]])
    """,
    "a local of the same name elsewhere": """
        def evaluate():
            total = 0
            total += loss  # here
            return float(total)
        def learn():
            total = penalty + 1
            total.backward()
    """,
    "totals by name": """
        import collections
        totals = collections.defaultdict(float)
        totals["loss"] += loss  # here
        for name, total in totals.items(): print("%s" % len(name), "%.3f" % total)
    """,
}
LOSS = "loss = (model(x) - y).pow(2).mean()\n"


def doubt_of(workspace, text, shape, place=1):
    project = project_of(workspace, text)
    return shapes.clear(project, partial(shape, [marked(project)[place]])).doubt


@pytest.mark.parametrize("name", [*GRADIENT_TRAPS, *NO_GRADIENT])
def test_detaching_is_cleared_only_where_no_gradient_can_flow(workspace, name):
    text = LOSS + textwrap.dedent((GRADIENT_TRAPS | NO_GRADIENT)[name])
    doubt = doubt_of(workspace, text, shapes.detached)
    assert bool(doubt) == (name in GRADIENT_TRAPS), doubt


def test_the_doubt_names_the_line_that_differentiates(workspace):
    text = LOSS + textwrap.dedent(GRADIENT_TRAPS["a function of a package"])
    assert "backward()` at meta.py:3 may take a gradient" in doubt_of(
        workspace, text, shapes.detached
    )


@pytest.mark.parametrize(
    ("ending", "cleared"),
    [
        ("print(f'{kept[-1]:.3f}', float(kept[0]))", {"detach", "item"}),
        ("print(torch.stack(kept).std().item(), max(kept).item())", {"detach"}),
        ("print('{} {:.4}'.format(1, kept[0]), '%s %.2f' % ('a', kept[0]))", {"detach", "item"}),
        ("print('{} {:.4}'.format(kept[0], 1))", set()),
        ("print('%s %.2f' % (kept[0], 1))", set()),
        ("print('{0.requires_grad:d}'.format(kept[0]))", set()),
        ("net.fc = torch.nn.Linear(2, 2)", {"detach", "item"}),
        ("loss /= 2", {"detach"}),
        ("shown = loss.detach(); shown *= 100", {"detach"}),
        ("(kept[0] * np.ones(2)).sum().item()", set()),
        ("print(kept[-1])", set()),
        ("np.mean(kept)", set()),
        ("torch.save(kept, 'losses.pt')", set()),
        ("loss.unsqueeze_(0)", set()),
        ("loss.folder = make_folder()", set()),
        ("x.folder = make_folder()", set()),
        ("kept[-1] is loss", set()),
        ("def late(kept=kept): sum(kept).backward()", set()),
        ("def late(): return [kept for kept in kept][0].backward()", set()),
        ("globals()['kept'][0].backward()", set()),
        ("sum = differentiate\nsum(kept).item()", set()),
        ("for each in kept: each *= 2", set()),
    ],
)
def test_a_kept_loss_is_cleared_only_if_every_use_is_understood(workspace, ending, cleared):
    text = f"kept = []\n{LOSS}kept.append(loss)  # here\nloss.backward()\n{ending}"
    by_name = {"detach": shapes.detached, "item": shapes.as_numbers}
    assert {name for name in by_name if not doubt_of(workspace, text, by_name[name])} == cleared


@pytest.mark.parametrize(
    ("before", "after", "is_trap"),
    [
        ("frame = render()", "print(len(frame), frame.mean())", False),
        ("frame = np.zeros(99); frame[0] = 1; frame /= 255", "", False),
        ("frame = render()", "frame /= 255", True),
        ("frame = render()", "frame[0] = 1", True),
        ("frame = render()", "frame.clamp_(0)", True),
        ("frame = render()", "normalise(frame)", True),
        ("whole = render(); frame = whole[0]", "whole[:] = 0", True),
        ("frame = given", "", True),
        ("pass", "", True),  # `frame` is a global.
        ("frame = env.render()", "", True),
        ("frame = render()", "return frame, 1", True),
        ("frame = given", "pass\nstep(render())", False),
        ("frame = given", "pass\nscreen = render()\nstep(screen)\nscreen *= 2", True),
        ("frame = render()", "np.clip(crops[-1], 0, 1, out=crops[-1])", True),
        ("frame = render()", "np.clip(crops[-1], 0, 1, crops[-1])", True),
        ("frame = render()", "print(np.stack(crops).mean(), crops[0].sum())", False),
        ("frame = render()", "print(crops[0].base.sum())", True),
        ("frame = render().T * 2", "", True),
        ("frame = render().copy('F')", "", True),
        ("frame = np.zeros(99, np.uint8)", "", False),
        ("frame = np.zeros(99, KIND)", "", True),
        ("frame = np.ones(99)", "top = frame[:9]; top *= 2", True),
        ("frame = torch.ones(99)", "print(torch.cat(crops).mean().item())", False),
        ("frame = torch.ones(99)", "(torch.cat(crops) * weight).sum().backward()", True),
        ("frame = 0; frame += render()", "frame += 1", True),
    ],
)
def test_copying_a_view_is_cleared_only_if_both_are_only_read(workspace, before, after, is_trap):
    start = "crops = []\ndef render(): return np.random.rand(99)\n"
    text = f"def step(given):\n    {before}\n    crops.append(frame[:4])  # here\n    {after}"
    assert bool(doubt := doubt_of(workspace, start + text, shapes.copied)) == is_trap, doubt


@pytest.mark.parametrize(("each_pass", "is_trap"), [("pass", True), ("frame = np.ones(99)", False)])
def test_a_loop_writes_the_same_base_again_unless_it_makes_one(workspace, each_pass, is_trap):
    text = f"""
        crops{", frame = [], np.ones(99)" if is_trap else " = []"}
        for row in range(9):
            {each_pass}
            frame[row] = 1
            crops.append(frame[:4])  # here
    """
    assert bool(doubt_of(workspace, text, shapes.copied)) == is_trap


def test_an_array_is_not_still_being_filled_once_a_function_may_have_sliced_it(workspace):
    text = """
        crops = []
        def record():
            crops.append(frame[:4])  # here
        frame = np.zeros(99)
        for i in range(3): frame += 1; record()
    """
    assert doubt_of(workspace, text, shapes.copied)


def test_no_number_is_taken_in_a_function_that_a_library_may_trace(workspace):
    text = "kept = []\ndef predict(x):\n    kept.append(x.mean())  # here\npredict(torch.ones(3))\n"
    assert not doubt_of(workspace, text, shapes.as_numbers)
    assert doubt_of(workspace, f"{text}torch.vmap(predict)(batch)", shapes.as_numbers)


STATE = "copy.deepcopy(model.state_dict())"


@pytest.mark.parametrize(
    ("item", "ending", "is_trap"),
    [
        (STATE, "mean = {k: sum(s[k] for s in kept[-3:]) / 3 for k in kept[-1]}", False),
        (STATE, "if len(kept) >= 3: model.load_state_dict(kept[-3])", False),
        (STATE, "if len(kept) > 3: print(1)", True),
        (STATE, "print(len(kept))", True),
        ("{k: v.cpu().clone() for k, v in net.state_dict().items()}", "print(kept[-3:])", False),
        ("1.5", "import sys\ndef end():\n    sys.path.append('tools'); import report", True),
        ("1.5", "try: import fast as me\nexcept OSError: import train as me\nshow(me)", True),
        ("1.5", "print(np.append(kept, 0))", True),
        (STATE, "kept[-1]['folder'] = make_folder()", True),
        (STATE, "remember(kept[-1])", True),
        ("(1.5, np.ones(9), {'note': 'a'})", "print(kept[-WINDOW:])", False),
        ("np.ones(9)", "for WINDOW in (1, 9): print(kept[-WINDOW:])", True),
        ("np.ones(9)", "del kept[-1]", True),
        ("np.ones(9)", "kept[0] = 1", True),
        ("np.ones(9)", "if late: kept.append(make_folder())", True),
        ("np.ones(9)", "if late: kept = make_queue()", True),
        ("[np.ones(9)]", "kept[-1].append(make_folder())", True),
        ("env.step()", "", True),
    ],
)
def test_trimming_is_cleared_only_if_plain_data_goes_out_of_reach(workspace, item, ending, is_trap):
    text = f"WINDOW, kept = 3, []\nkept.append({item})  # here\n{ending}"
    doubt = doubt_of(workspace, text, partial(shapes.trimmed, "3"), place=0)
    assert bool(doubt) == is_trap, doubt


@pytest.mark.parametrize(
    ("base", "ending", "is_trap"),
    [
        ("object", "main(**vars(parser.parse_args())); Agent().step()", False),
        ("object", "torch.save(Agent(), 'agent.pt')", True),
        ("object", "register(Agent().step)", True),
        ("keras.callbacks.Callback", "import keras; Agent().step()", True),
        ("object", "    show = describe\n        Agent().show()", True),
        ("object", "del Agent().kept[-1]", True),
        ("object", "Agent().kept[0] = 1", True),
    ],
)
def test_an_attribute_is_cleared_only_while_its_object_is_in_sight(
    workspace, base, ending, is_trap
):
    text = f"""
        class Agent({base}):
            def __init__(self): self.kept = []
            def step(self):
                self.kept.append(1)  # here
                return self.kept[-1]
        {ending}
    """
    doubt = doubt_of(workspace, text, partial(shapes.trimmed, "1"), place=0)
    assert bool(doubt) == is_trap, doubt
