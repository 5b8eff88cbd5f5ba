"""No argument, title, key or token reaches a recording, and so none reaches a report."""

import random
import string
import sys

import pytest
import stored

from stanch.collect.system.names import name_of_job, name_of_process, words_that_name
from stanch.recording.secrets import quotable, without_tokens

SECRET = "opensesame"
TOKEN = "hf_" + "".join(random.Random(0).choices(string.ascii_letters, k=34))
FORMS = [[], ["--json"], ["--markdown"], ["--html", "page.html"]]
WAITS = "import os, time\nwhile not os.path.exists('stop'): time.sleep(0.1)\n"


def recorded(workspace):
    return b"".join(path.read_bytes() for path in (workspace.folder / "rec").iterdir()).decode("l1")


@pytest.mark.parametrize(
    ("words", "name"),
    [
        (["-mpkg", "--token", SECRET], "pkg"),
        (["-um", "pkg", SECRET], "pkg"),
        (["-X", "utf8", "-Wignore", "-uW", "error", "pkg.py", SECRET], "pkg.py"),
        (["-", "--token", SECRET], "python"),
        (["-uc", f"import pkg # {SECRET}"], "python"),
        ([f"-cimport pkg # {SECRET}", SECRET], "python"),
    ],
)
def test_python_goes_by_what_it_runs(workspace, words, name):
    workspace.write("pkg.py", WAITS)
    python = f"{sys.prefix}/bin/python"
    run = workspace.start("env", f"KEY={SECRET}", python, *words)
    run.stdin.write("import pkg")
    run.stdin.close()
    recording = workspace.recording_when(lambda recording: recording.readings[2:])
    assert (recording.start.program, [*recording.processes.values()][-1].name) == (name, name)
    assert SECRET not in recorded(workspace) + " ".join(words_that_name([python, *words]))


@pytest.mark.parametrize(
    ("title", "name"),
    [
        (f"worker --token {SECRET}", "python3.11"),
        (f"python train.py --key=a/{SECRET}", "python3.11"),
        (SECRET, "python3.11"),
        ("", "python3.11"),
        (f"VLLM::Worker_{SECRET}", "VLLM::Worker"),
    ],
)
def test_a_title_is_no_name(title, name):
    assert name_of_process([title, "", ""], "/usr/bin/python3.11") == name


def test_a_title_of_a_real_worker_stays_out(workspace):
    workspace.start("bash", "-c", f"(exec -a 'worker-{SECRET}' sleep 600); :")
    workspace.recording_when(lambda r: "sleep" in [p.name for p in r.processes.values()])
    assert SECRET not in recorded(workspace)


@pytest.mark.parametrize(
    ("command", "name"),
    [
        ("env -u A B=1 nice -n 5 PYTHON -m pkg.train x", "pkg.train"),
        ("conda run -n test PYTHON train.py", "train.py"),
        ("/usr/bin/env A=1 sleep 5", "sleep"),
        (f"env --split-string {SECRET}", "env"),
        (f"env /bin/sleep PYTHON {SECRET}", "sleep"),
        ("bash -c : sleep", "bash"),
        (f"python-tool {SECRET}", "python-tool"),
    ],
)
def test_a_job_behind_a_wrapper_goes_by_its_own_name(command, name):
    assert name_of_job(command.replace("PYTHON", sys.executable).split()) == name


def test_attributes_and_interned_keys_from_data_stay_out(workspace):
    source = """
        import json, os, sys, time
        class Config: pass
        loaded, named, by_run = Config(), Config(), {sys.intern(os.environ["RUN"]): []}
        vars(loaded).update(json.load(open("config.json")))
        setattr(named, sys.argv[1].partition("=")[2], [])
        named.replay = []
        while True:
            for kept in [*vars(loaded).values(), *vars(named).values(), *by_run.values()]:
                kept.append(os.urandom(20_000))
            del kept
            time.sleep(0.02)
    """
    workspace.write("config.json", f'{{"{SECRET}1": []}}')
    workspace.env["RUN"] = f"{SECRET}2"
    workspace.start(sys.executable, workspace.write("job.py", source), f"--a={SECRET}3", "replay")
    [[snapshot, *_]] = workspace.recording_when(lambda r: r.snapshots).snapshots.values()
    labels = [node.label for node in snapshot.nodes if node.type == "list"]
    assert len(labels) >= 4 and ".replay" in labels
    assert SECRET not in recorded(workspace)


def test_keys_from_data_and_tokens_in_code_reach_no_report(workspace):
    source = f"""
        import os, sys, time, types
        by_user, of = {{sys.argv[1]: [], "other": 0}}, types.SimpleNamespace()
        named = {{"losses": [], "{TOKEN}": []}}
        setattr(of, "{TOKEN}", [])
        while True:
            by_user[sys.argv[1]].append(os.urandom(20_000))
            named["losses"].append(os.urandom(20_000))
            named["{TOKEN}"].append(os.urandom(20_000))
            getattr(of, "{TOKEN}").append(dict(password="{SECRET[::-1]}", at=os.urandom(20_000)))
            time.sleep(0.02)
    """
    workspace.start(sys.executable, workspace.write("job.py", source), SECRET)
    report = workspace.report_when(lambda r: [f["verdict"] for f in r["findings"]] == ["leak"] * 4)
    holders = {"by_user[*]", "named['losses']", "named['...']", "of.__dict__['...']"}
    assert {f["holder"].removeprefix("global ") for f in report["findings"]} == holders
    workspace.stanch("export", "rec", "--prometheus", "job.prom", check=True)
    everything = recorded(workspace) + (workspace.folder / "job.prom").read_text()
    assert [each for each in (SECRET, SECRET[::-1], TOKEN[3:]) if each in everything] == []


@pytest.mark.parametrize(
    "alphabet", [string.hexdigits[:16], string.ascii_letters + string.digits, string.ascii_letters]
)
def test_nearly_all_random_keys_are_hidden(alphabet):
    chance = random.Random(0)
    keys = ["".join(chance.choices(alphabet, k=40)) for _ in range(500)]
    assert sum(key in without_tokens(key) for key in keys) <= 5


@pytest.mark.parametrize(
    ("line", "kept"),
    [
        ('login(token="abc def")', 'login(token="...")'),
        ("os.environ['WANDB_API_KEY'] = 'abc'", "os.environ['WANDB_API_KEY'] = '...'"),
        ('connect("postgres://me:pw@db/x")', 'connect("postgres://...@db/x")'),
        ('get(url, {"Authorization": "Bearer abc"})', 'get(url, {"Authorization": "Bearer ..."})'),
        ("m = AutoModelForSequenceClassification.from_pretrained('bert-base-uncased')", None),
        ('make("BreakoutNoFrameskip-v4", tokenizer="gpt2", key=cache["hf_dataset_shards"])', None),
    ],
)
def test_a_source_line_loses_its_secret_and_nothing_else(line, kept):
    assert quotable(line) == (kept or line)


@pytest.mark.parametrize("name", ["lidar_onpolicy", "evaluation_spike", "gpu_large_batch"])
def test_no_source_leaves_out_every_line_and_keeps_the_rest(workspace, name):
    for file, content in stored.files_of(name).items():
        (workspace.folder / file).write_bytes(content)
    lines = stored.parts_of(name)[0].source.values()
    telling = {line[:40] for line in lines if "(" in line and not set(line[:40]) & set("'\"<>&")}

    def quoted(*options):
        said = [workspace.stanch("report", ".", *options, *form).stdout for form in FORMS]
        said[-1] = (workspace.folder / "page.html").read_text()
        return [{word for word in telling if word in text} for text in said]

    assert all(quoted()) and not any(quoted("--no-source"))
    headlines = [workspace.stanch("report", ".", *o).stdout[:80] for o in ([], ["--no-source"])]
    assert headlines[0] == headlines[1]
