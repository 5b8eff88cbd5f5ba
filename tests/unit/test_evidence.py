"""How the recipes read the job's code. The container is on the line that ends in `# here`."""

import pytest
from marked_code import marked, project_of

from stanch.treat.evidence.reach import best_index, choice_in, keys_back, reach_of
from stanch.treat.evidence.reading import may_want_any, reads_of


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
        ("kept[-1] - kept[-3]", "3"),
        ("if kept and ready: np.mean(kept[-WINDOW:])", "WINDOW"),
        ("for WINDOW in (1, 9): np.mean(kept[-WINDOW:])", "WINDOW"),
        ("kept[-WINDOW:], kept[-9]", None),
        ("def report(WINDOW): return kept[-WINDOW:]", None),
        ("kept[-1], kept[0]", None),
        ("kept[-0:]", None),
        ("kept[-5:-1]", None),
        ("kept[-1], kept.pop()", None),
        ("kept[-1], 3 in kept", None),
        ("def get(): return kept\nmine = get()\nmine[-2]", "2"),
        ("def get(): return kept\nmine = get()\nmine[-2], sum(get())", None),
        ("mean(list(kept)[-7:]), np.stack(kept)[-2:]", "7"),
        ("list(kept)[7:]", None),
        ("", None),
    ],
)
def test_old_items_are_out_of_reach_only_if_every_read_is_near_the_end(workspace, ending, reach):
    project = project_of(workspace, f"WINDOW, kept = 4, []\nkept.append(1)  # here\n{ending}")
    container = marked(project)[0]
    assert reach_of(container, reads_of(project, container)) == reach


@pytest.mark.parametrize(
    ("ending", "choice"),
    [
        ("min(runs, key=lambda run: abs(run[0]))", "min"),
        ("sorted(runs, reverse=True)[:3]", "sorted[:3]"),
        ("sorted(runs)[-1]", "sorted[-1:]"),
        ("sorted(runs)[1:]", None),
        ("sorted(runs)", None),
        ("min(runs, key=lambda run: abs(run[0] - target))", None),
        ("TOP = 3\nsorted(runs)[:TOP]", "sorted[:TOP]"),
        ("for goal in goals:\n    min(runs, key=lambda run: run - goal)", None),
        ("max(runs, others)", None),
    ],
)
def test_the_best_can_be_chosen_early_only_by_a_rule_that_stands(workspace, ending, choice):
    project = project_of(workspace, f"runs = []\nruns.append(1)  # here\n{ending}")
    container = marked(project)[0]
    found = choice_in(*reads_of(project, container), container)
    assert (found and found.function + found.part) == choice


@pytest.mark.parametrize(
    ("ending", "count"),
    [
        ("kept[step], kept.get(step - 3), step in kept", 4),
        ("kept[step], kept[3]", None),
        ("kept[step - lag]", None),
        ("kept[step], sum(kept.values())", None),
    ],
)
def test_old_keys_are_out_of_reach_only_if_every_read_is_near_the_count(workspace, ending, count):
    project = project_of(workspace, f"kept = {{}}\nkept.setdefault(step, 1)  # here\n{ending}")
    container = marked(project)[0]
    assert keys_back(container, reads_of(project, container)) == count


@pytest.mark.parametrize(
    ("ending", "index"),
    [
        ("kept[study.best_trial.number]", "study.best_trial.number"),
        ("place = np.argmax(scores)\nkept[place]", "np.argmax(scores)"),
        ("kept[randrange(count)]", None),
        ("def load(best): return kept[best]", None),
    ],
)
def test_a_look_up_names_the_best_only_by_what_is_known_at_the_store(workspace, ending, index):
    project = project_of(workspace, f"kept = []\nkept.append(1)  # here\n{ending}")
    container = marked(project)[0]
    assert best_index(*reads_of(project, container), container) == index


@pytest.mark.parametrize(
    ("ending", "is_wanted"),
    [
        ("best = kept[study.best]", True),
        ("kept[step]", False),
        ("def get(name): return kept[name] if name in kept else load(name)", False),
        ("def draw():\n    place = randrange(len(kept))\n    return kept[place]", False),
        ("print(len(kept))\nbest = kept[np.argmax(scores)]", True),
    ],
)
def test_a_look_up_by_another_key_may_want_any_item(workspace, ending, is_wanted):
    project = project_of(workspace, f"kept = []\nkept.append(1)  # here\n{ending}")
    reads = reads_of(project, marked(project)[0])
    assert any(may_want_any(read, "step") for read in reads) == is_wanted
