"""Real PyTorch on the stand-in card of benchmarks/gpu, with its own driver and NVML."""

import json
import sys

import card
import pytest
from interpreters import ROOT

from stanch.collect.sampler.tables import KIND_DEVICE
from stanch.recording.reader import read_parts
from stanch.units import GB, MB

HOLDS = """
    import os, sys, time
    os.environ.update(word.split("=") for word in sys.argv[1:])
    import torch
    if "SHARE" in os.environ:
        torch.card.set_per_process_memory_fraction(float(os.environ["SHARE"]))
    weights = torch.empty(250 * 2**20, dtype=torch.uint8, device="card")
    while True:
        str(time.sleep(0.05))
"""
RETRIES = """
    import torch
    model = torch.nn.Sequential(*(torch.nn.Tanh() for _ in range(40)))
    def forward(rows):
        return model(torch.empty(rows, 2**18, device="card", requires_grad=True))
    torch.card.set_per_process_memory_fraction(0.25)
    try:
        forward(16)
    except torch.OutOfMemoryError:
        forward(12)
"""
LEAKS = """
    import os, signal, sys, time, torch
    signal.signal(signal.SIGUSR1, lambda *_: sys.exit())
    if os.environ.get("STANCH_ATTEMPT") == "2":
        sys.exit()
    kept = []
    while True:
        kept.append(torch.empty(2**18, device="card"))
        time.sleep(0.05)
"""
CYCLES = """
    import gc, time, torch
    gc.disable()
    kept = []
    while True:
        cycle = [torch.empty(8, device="card")]
        cycle.append(cycle)
        shared = torch.empty(2**16, device="card")
        kept += [torch.empty(2**16, device="card"), shared]
        time.sleep(0.1)
"""
SAMPLES_A_REPLAY = """
    import random, time, torch
    replay = [(n + 1000, [n * 0.5]) for n in range(600_000)]
    kept = []
    while True:
        errors = [action - state[0] for action, state in random.choices(replay, k=2000)]
        kept.append(torch.empty(2**15, device="card"))
        time.sleep(0.2)
"""
STEPS = """
    import torch

    def test_healthy(assert_no_leak):
        assert_no_leak(lambda: torch.empty(2**20, device="card"))

    def test_leak(assert_no_leak):
        kept = []
        assert_no_leak(lambda: kept.append(torch.empty(2**12, device="card")))
"""
# The dynamic linker holds its lock while a constructor runs.
SLOW_TO_LOAD = """
    #include <unistd.h>
    __attribute__((constructor)) static void start(void)
    {
        char letter = 0;
        write(100, &letter, 1);
        read(100, &letter, 1);
    }
"""
ALLOCATES_DURING_A_LOAD = """
    import ctypes, faulthandler, os, socket, threading, torch
    torch.empty(0, device="card")  # PyTorch's own first steps need the linker
    torch.autograd._profiler_enabled()
    ours, theirs = socket.socketpair()
    os.dup2(theirs.fileno(), 100)
    faulthandler.dump_traceback_later(30, exit=True)
    threading.Thread(target=ctypes.CDLL(None).dlopen, args=(b"./slow.so", os.RTLD_NOW)).start()
    ours.recv(1)
    block = torch.empty(2**24, device="card")
    ours.send(b"x")
    print("allocated", flush=True)
    input()
"""


@pytest.fixture
def on_card(workspace):
    assert card.BUILT.exists(), "run the tests with `make test`, which builds the card"
    workspace.env |= card.variables(workspace.folder / "ledger")
    return workspace


@pytest.mark.parametrize(
    "programs",
    [
        "kept_losses activation_hooks",
        "kept_outputs hidden_state",
        "kept_outputs_async two_ranks",
        "replay_that_fits replay_too_large evaluation_spike",
        "caught_error",
        "evaluation_with_gradients large_batch large_batch_async large_model",
        "fast_leak fragmented_cache shared_card",
    ],
)
@pytest.mark.slow
def test_programs_and_their_healthy_twins(workspace, framework_python, programs):
    # Each program fills the card in one pass. Side by side, that can take as long as a leak.
    jobs = "1" if "large_batch" in programs else "4"
    # A rate, the time to a verdict and the holder of `caught_error` vary with the load, so only the
    # benchmark scores them.
    holder = [] if programs == "caught_error" else ["holder"]
    done = workspace.plain(
        *(sys.executable, ROOT / "benchmarks" / "gpu" / "run.py", "--stand-in", "--jobs", jobs),
        *("--python", framework_python, "--stanch", workspace.command, "--only", *programs.split()),
        *("--checks", "verdict", "line", "process", "cause", *holder, "death", "peak", "pool"),
        *("--until-decided", "--keep", workspace.folder / "recordings"),
    )
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize(
    ("given", "set_by_the_job", "pool", "limit", "outside"),
    [
        ({}, "CUDA_VISIBLE_DEVICES=1", "cuda:1", GB, 24 * MB),
        ({"CUDA_VISIBLE_DEVICES": "1,0", "STAND_IN_PIDS": "hidden"}, "A=B", "cuda:0", GB, 0),
        ({"CUDA_VISIBLE_DEVICES": "1", "STAND_IN_MIG": "1"}, "A=B", "cuda:0", GB // 2, 24 * MB),
        (
            {},
            "PYTORCH_CUDA_ALLOC_CONF=per_process_memory_fraction:0.25",
            "cuda:0",
            GB // 4,
            24 * MB,
        ),
        ({}, "SHARE=0.5", "cuda:0", GB // 2, 24 * MB),
    ],
    ids=["visible", "container", "divided", "fraction by setting", "fraction by call"],
)
def test_the_limit_is_that_of_the_card_or_its_part(
    on_card, framework_python, given, set_by_the_job, pool, limit, outside
):
    on_card.env |= given
    on_card.start(framework_python, on_card.write("job.py", HOLDS), set_by_the_job)

    def is_right(report):
        pools = report["machines"][0]["pools"][1:]
        return [(f["pool"], f["limit_bytes"], f["held_bytes"]) for f in pools] == [
            (pool, limit, 250 * MB)
        ]

    [device] = on_card.report_when(is_right)["devices"]
    assert (device["outside_bytes"], device["others_bytes"]) == (outside, 24 * MB - outside)


@pytest.mark.parametrize(
    ("made", "asked"),
    [
        ("import jax; array = jax.numpy.zeros((3, 256))", "assert inspector.device_totals({cpu})"),
        ("import tensorflow as tf; array = tf.Variable(tf.zeros((3, 256)))", ""),
    ],
    ids=["jax", "tensorflow"],
)
def test_a_counted_librarys_arrays_can_be_weighed(workspace, framework_python, made, asked):
    """This runs on the CPU, which takes the same calls as a GPU, but has no TensorFlow totals."""
    job = f"""
        {made}
        from probe.inspectors import inspector_for, interface
        inspector, cpu = inspector_for(type(array)), interface.Device("cpu", 0)
        print(inspector.contents(array).opaque)
        {asked}
    """
    (workspace.folder / "probe").symlink_to(ROOT / "src" / "stanch" / "probe")
    done = workspace.plain(framework_python, workspace.write("job.py", job))
    assert (done.stdout, done.returncode) == ("3072\n", 0), done.stderr


def test_with_no_driver_nothing_is_said_of_gpus(workspace, framework_python):
    job = "import torch, time; torch.ones(2**20).share_memory_(); time.sleep(2)"
    page = workspace.run(framework_python, "-c", job).stderr
    assert workspace.report()["devices"] == [] and "Peak:" in page and "cuda" not in page


def test_pytorchs_profiler_still_hears_of_every_block(on_card, framework_python):
    job = """
        import torch
        with torch.profiler.profile(profile_memory=True) as profile:
            torch.empty(2**20, device="card")
        print([event.self_device_memory_usage for event in profile.events()])
    """
    command = [framework_python, on_card.write("job.py", job)]
    assert on_card.run(*command).stdout == on_card.plain(*command).stdout == "[4194304, -4194304]\n"


def test_the_first_block_does_not_wait_for_the_dynamic_linker(on_card, framework_python):
    source = on_card.write("slow.c", SLOW_TO_LOAD)
    on_card.plain("cc", "-shared", "-fPIC", source, "-o", "slow.so", check=True)
    script = on_card.write("job.py", ALLOCATES_DURING_A_LOAD)
    samples = on_card.sampled(framework_python, script, until="allocated").finish()
    assert samples["size"][samples["kind"] == KIND_DEVICE].tolist() == [64 * MB]


def test_a_retry_inside_the_except_block_is_told_what_pins_the_card(on_card, framework_python):
    assert on_card.run(framework_python, on_card.write("job.py", RETRIES)).returncode == 1
    death = on_card.report()["death"]
    assert (death["cause"], death["requested_bytes"]) == ("gpu_out_of_memory", 12 * MB)
    assert "retry after the except block" in death["why"] and "may have capped" in death["why"]


def test_the_copy_never_runs_the_driver_and_proves_by_counting(on_card, framework_python):
    """Here every free calls the driver, and the job has garbage for the copy to free."""
    on_card.env["PYTORCH_CUDA_ALLOC_CONF"] = "backend:cudaMallocAsync"
    on_card.start(framework_python, on_card.write("job.py", CYCLES))
    recording = on_card.recording_when(
        lambda r: any(s.proofs for d in r.devices.values() for [*_, s] in d.snapshots.values())
    )
    [[*_, on_host]], [[*_, snapshot]] = (
        pool.snapshots.values() for pool in (recording, recording.devices["cuda:0"])
    )
    assert not on_host.garbage.sites and not on_host.proofs
    [proof] = snapshot.proofs
    [kept] = [node for node in snapshot.nodes if node.key == proof.key]
    assert proof.is_counted and kept.label.endswith("kept")
    assert proof.freed == pytest.approx((kept.length - 1) * 2**18, abs=2**18)


def test_a_job_that_waits_for_its_copies_still_gets_enough_to_count(on_card, framework_python):
    """Reading all over the heap gets the job held back, which puts off any spare snapshot."""
    on_card.env["PYTORCH_CUDA_ALLOC_CONF"] = "backend:cudaMallocAsync"
    on_card.start(framework_python, on_card.write("job.py", SAMPLES_A_REPLAY))
    leak = on_card.report_when(lambda report: report["verdict"] == "leak")["findings"][0]
    assert (leak["pool"], leak["holder"]) == ("cuda:0", "global kept")


@pytest.mark.timeout(1400)
def test_seeded_training_gives_the_same_bits(on_card, framework_python):
    stress = ROOT / "tests" / "safety" / "stress"
    job = [framework_python, stress / "seeded.py", "accelerator"]
    output = on_card.forced(0, *job, "watched")
    assert len(output) == 65 and output == on_card.plain(*job, "plain").stdout
    assert read_parts(on_card.folder / "rec")[0].devices["cuda:0"].snapshots


def test_a_job_is_warned_and_restarted_before_the_card_is_full(on_card, framework_python):
    options = ["--restart", "--restart-signal", "USR1", "--restart-wait", "5s", "--fail-on-leak"]
    done = on_card.run(*options, framework_python, on_card.write("job.py", LEAKS))
    report = on_card.report()
    assert (done.returncode, report["job"]["attempts"], report["death"]) == (99, 2, None), (
        done.stderr
    )
    assert "RUNNING OUT" not in done.stderr and "cuda:0's 1 GB" in done.stderr


def test_a_card_that_is_about_to_fill_is_told(on_card, framework_python):
    said = on_card.run(framework_python, on_card.write("job.py", LEAKS)).stderr
    [alarm] = [line for line in said.splitlines() if "RUNNING OUT" in line]
    assert "cuda:0's 1 GB" in alarm and "job.py:7" in alarm


@pytest.mark.slow
def test_a_kept_graph_on_the_card_is_fixed(on_card, framework_python):
    source = (ROOT / "benchmarks" / "accuracy" / "gpu" / "kept_losses.py").read_text()
    script = on_card.write("job.py", source.replace("loss.item() if fixed else loss", "loss"))
    run = on_card.spawn(
        [on_card.command, "fix", "--json", framework_python, script, "--seconds", "999"]
    )
    output, errors = run.communicate()
    fix = json.loads(output)
    assert fix["outcome"] == "proved" and fix["diagnosis"]["findings"][0]["pool"] == "cuda:0", (
        errors
    )
    [trial] = fix["trials"]
    assert "+        history.append(detached(loss))" in trial["diff"]
    # The stand-in's module counts as the user's code, and its use of ctypes cannot be followed.
    assert "at stand_in_card.py" in trial["patches"][0]["effect"]
    assert fix["before"]["bytes_per_iteration"] == pytest.approx(384 * 1024, rel=0.1)


@pytest.mark.slow
def test_the_plugin_fails_a_step_that_leaks_on_the_card(on_card, framework_python):
    env = {name: value for name, value in on_card.env.items() if not name.startswith("PYTEST")}
    [packages] = (ROOT / ".venv-jobs" / "lib").glob("*/site-packages")
    on_card.write("conftest.py", f"import sys; sys.path.append({str(packages)!r})")
    on_card.write("test_steps.py", STEPS)
    output = on_card.plain(sys.executable, "-m", "pytest", env=env).stdout
    assert "1 failed, 1 passed" in output and "on cuda:0" in output, output
    assert "test_leak() local kept" in output


def test_attaching_finds_what_the_card_held_before_and_a_leak_on_it(on_card, framework_python):
    source = LEAKS.replace(
        "kept = []", "kept = []; weights = torch.empty(2**25, device='card'); print(flush=True)"
    )
    job = on_card.spawn(
        [framework_python, on_card.write("job.py", source.replace("2**18", "2**15"))]
    )
    job.stdout.readline()
    on_card.spawn([on_card.command, "attach", "--out", "rec", str(job.pid)])
    report = on_card.report_when(lambda report: report["verdict"] == "leak")
    leak = report["findings"][0]
    assert (leak["pool"], leak["holder"]) == ("cuda:0", "global kept")
    assert leak["lines"][0]["line"] == on_card.line_of("job.py", "kept.append")
    holders = {each["holder"]: each["bytes"] for each in report["devices"][0]["holders"]}
    assert holders["global weights"] == pytest.approx(128 * MB, rel=0.1)
