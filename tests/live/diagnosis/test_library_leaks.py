"""Leaks inside libraries: the call, the owner, the native stack, and the release that ends them."""

import gzip
import json
import os
import sys
import zipfile
from pathlib import Path

import pytest
from interpreters import ROOT

from stanch.collect.native.symbols import readable
from stanch.recording.reader import read_parts
from stanch.treat.trials.releases import first_to_cure

TRACING = ROOT / "tests" / "safety" / "stress" / "tracing.py"
KEEPS_ONE = """
    import collections, ctypes, os, time

    class Record:
        def __init__(self, payload):
            self.payload = payload

    def make():
        return bytearray(10_000)

    def publish(record):
        copy = [record.payload]
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(record.payload))
        return len(copy)

    def main():
        recent = collections.deque(maxlen=3)
        open("up", "w").close()
        while not os.path.exists("stop"):
            payload = make()
            record = Record(payload)
            publish(record)
            recent.append(record)
            time.sleep(0.02)

    main()
"""


def traced(workspace, python, source, line, count=1):
    workspace.write("job.py", source)
    plan = [str(count), "bytearray", f"job.py:{workspace.line_of('job.py', line)}"]
    done = workspace.plain(sys.executable, TRACING, *plan, "run", "--out", "rec", python, "job.py")
    assert done.returncode == 0, done.stderr
    [recording] = read_parts(workspace.folder / "rec")
    return done.stdout, recording.traced_runs[1]


def test_the_call_is_told_from_the_lines_that_hold_an_object_for_a_while(workspace, any_python):
    _, traced_run = traced(workspace, any_python, KEEPS_ONE, "return bytearray")
    assert [call.place.line for call in traced_run.calls] == [workspace.line_of("job.py", "IncRef")]
    assert traced_run.bytes_a_call == pytest.approx(10_000, rel=0.1)


def test_no_call_is_blamed_where_python_keeps_the_objects(workspace):
    source = KEEPS_ONE.replace(
        "ctypes.pythonapi.Py_IncRef", "time.__dict__.setdefault('all', []).append"
    )
    source = source.replace("ctypes.py_object(record.payload)", "record.payload")
    assert traced(workspace, sys.executable, source, "return bytearray")[1].calls == []


WITH_EFFECTS = """
    import contextlib, os, time
    os.mkfifo("pipe")
    own, received, sent = os.open("pipe", os.O_RDWR | os.O_NONBLOCK), 0, 0
    log = os.open("log", os.O_WRONLY | os.O_CREAT)
    open("up", "w").close()
    while not os.path.exists("stop"):
        data = bytearray(100)
        with contextlib.suppress(OSError):
            sent += os.write(own, b"x")
        with contextlib.suppress(OSError):
            os.write(log, b"x")
        with contextlib.suppress(OSError), open("journal", "ab") as journal:
            journal.write(b"x")
        time.sleep(0.05)
        with contextlib.suppress(OSError):
            reader = os.open("pipe", os.O_RDONLY | os.O_NONBLOCK)
            received += len(os.read(reader, 9))
            os.close(reader)
    print(sent == received == os.path.getsize("log") == os.path.getsize("journal"))
"""


def test_a_traced_run_writes_nothing_and_takes_nothing_from_a_pipe(workspace):
    output, traced_run = traced(workspace, sys.executable, WITH_EFFECTS, "data =", count=3)
    assert output == "True\n" and traced_run.calls_counted > 20


CODEC = """
    #include <cstring>
    #include <vector>
    #define APART __attribute__((noinline))
    namespace codec {
    template <typename Pixel> struct Decoder {
        APART Pixel *new_frame(int size) { return (Pixel *)memset(new Pixel[size], 1, size); }
        APART long scratch(int size) { return (long)std::vector<char>(size, 1).data(); }
    };
    }
    extern "C" long decode(int size) {
        codec::Decoder<char> decoder;
        long sum = 0;
        for (int pass = 0; pass < 5; pass++) sum += decoder.scratch(size);
        return sum + (long)decoder.new_frame(size);
    }
"""
NATIVE = """
    import ctypes, os, time
    from google.protobuf.wrappers_pb2 import BytesValue

    class Client:
        def __init__(self):
            self.reply, self.request = BytesValue(), BytesValue(value=b"next")

        def receive(self, wire):
            self.reply.ParseFromString(wire + self.request.SerializeToString()[:0])

    client, codec = Client(), ctypes.CDLL("./libcodec.so")
    while True:
        client.receive(BytesValue(value=os.urandom(12_000)).SerializeToString())
        codec.decode(20_000)
        time.sleep(0.02)
"""


def test_native_leaks_get_their_function_or_their_owner_in_every_report(
    workspace, framework_python, tool
):
    options = ["-O2", "-fomit-frame-pointer", "-shared", "-fPIC", "-o", "libcodec.so"]
    workspace.plain(tool("g++"), *options, workspace.write("codec.cpp", CODEC), check=True)
    workspace.start(framework_python, workspace.write("job.py", NATIVE))

    def is_whole(report):
        leaks = [f for f in report["findings"] if f["verdict"] == "leak" and f["native_stack"]]
        return len(leaks) == 2 and leaks[1]["holder"] and any(f["bytes_per_call"] for f in leaks)

    lost, owned = workspace.report_when(is_whole)["findings"][:2]
    assert lost["why"].startswith("codec::Decoder::new_frame, in libcodec.so, allocates")
    assert [frame["function"] for frame in lost["native_stack"]][1:3] == [
        "codec::Decoder::new_frame",
        "decode",
    ]
    assert owned["holder"] == "global client.reply" and "`self.reply`" in owned["advice"]
    markdown = workspace.stanch("report", "rec", "--markdown").stdout
    for text in ("    decode  (libcodec.so)", "KB a call", "| protobuf |", "codec.decode(20_000)"):
        assert text in markdown
    workspace.stanch("report", "rec", "--html", "page.html", check=True)
    workspace.stanch("export", "rec", "--pprof", "growth.pb.gz", check=True)
    assert '"name": "codec::Decoder::new_frame"' in (workspace.folder / "page.html").read_text()
    profile = gzip.decompress((workspace.folder / "growth.pb.gz").read_bytes())
    assert b"new_frame" in profile and b"scratch" not in profile


CYCLE = """
    import time, torch
    model = torch.nn.Sequential(torch.nn.Linear(64, 64), torch.nn.Tanh())
    while True:
        inputs = torch.randn(32, 64, requires_grad=True)
        model(inputs).sum().backward(create_graph=True, inputs=[inputs])
        time.sleep(0.05)
"""
NEW_FUNCTIONS = """
    import time, jax
    while True:
        jax.lax.while_loop(lambda x: x < 3, lambda x: x + 1, 0)
        time.sleep(1)
"""


@pytest.mark.parametrize(
    ("source", "cause", "text"),
    [(CYCLE, "autograd_retention", "create_graph"), (NEW_FUNCTIONS, "retracing", "`while`")],
    ids=["cycle", "new_functions"],
)
def test_one_mistake_in_a_framework_is_one_finding(
    workspace, framework_python, source, cause, text
):
    workspace.start(framework_python, "-W", "ignore", workspace.write("job.py", source))
    report = workspace.report_when(
        lambda r: any(f["proof"] for f in r["findings"] if f["cause"] == cause)
    )
    [leak] = [finding for finding in report["findings"] if finding["verdict"] == "leak"]
    assert leak["cause"] == cause and text in leak["why"]


@pytest.mark.parametrize(
    ("symbol", "name"),
    [
        (
            "_ZNSt6vectorIiSaIiEE17_M_realloc_insertIJRKiEEEvN9__gnu_cxx17__normal_iteratorIPiS1_EEDpOT_",
            "std::vector::_M_realloc_insert",
        ),
        ("_ZNK2at6Tensor5cloneEv.isra.0", "at::Tensor::clone"),
        ("_ZN12_GLOBAL__N_15Cache4growEm", "Cache::grow"),
        ("_Znwm", "operator new"),
        ("_ZNK5torch3jit6RunnerclEv", "torch::jit::Runner::operator()"),
        (
            "_ZN5alloc7raw_vec19RawVec$LT$T$C$A$GT$8grow_one17h0123456789abcdefE",
            "alloc::raw_vec::RawVec<T,A>::grow_one",
        ),
        ("upb_Decode", "upb_Decode"),
        ("_Z", "_Z"),
    ],
)
def test_a_symbol_reads_as_in_its_source(symbol, name):
    assert readable(symbol) == name


@pytest.mark.skipif(sys.version_info < (3, 11), reason="its demangler needs Python 3.11")
def test_rusts_own_mangling_is_read():
    assert readable("_RNvNtCs1234_10tokenizers5cache6insert") == "tokenizers::cache::insert"


@pytest.mark.parametrize(
    ("fixed", "runs_until", "hint", "found"),
    [
        (7, 20, None, "7"),
        (0, 20, None, "0"),
        (7, 20, "7", "7"),
        (7, 20, "3", "7"),
        (7, 12, None, "7"),
        (20, 20, None, None),
    ],
)
def test_the_first_release_without_the_leak_is_found_in_few_trials(fixed, runs_until, hint, found):
    tried = []

    def cures(release):
        tried.append(release)
        return None if int(release) >= runs_until else int(release) >= fixed

    assert first_to_cure([str(n) for n in range(20)], hint, cures) == found
    assert len(tried) == len(set(tried)) <= (1 if hint == found or not found else 6)


def wheel(folder, version, body):
    info = f"sender-{version}.dist-info"
    files = {
        "sender.py": f"import ctypes\ndef send(data):\n    {body}\n",
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: sender\nVersion: {version}\n",
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    }
    files[f"{info}/RECORD"] = "".join(f"{name},,\n" for name in files)
    with zipfile.ZipFile(folder / f"sender-{version}-py3-none-any.whl", "w") as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return Path(archive.filename)


@pytest.mark.slow
def test_fix_proves_the_release_that_ends_a_leak_and_installs_nothing(workspace):
    own = wheel(workspace.folder, "1.0", "ctypes.pythonapi.Py_IncRef(ctypes.py_object(data))")
    wheel(workspace.folder, "1.1", "pass")
    packages = workspace.folder / "site-packages"
    with zipfile.ZipFile(own) as archive:
        archive.extractall(packages)
    workspace.env |= {"PYTHONPATH": str(packages), "PYTHONDONTWRITEBYTECODE": "1"}
    workspace.env |= {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": str(workspace.folder)}
    source = """
        import os, time, sender
        while True:
            message = os.urandom(20_000)
            sender.send(message)
            time.sleep(0.02)
    """
    job = [sys.executable, workspace.write("job.py", source)]
    run = workspace.spawn([workspace.command, "fix", "--releases", "--json", *job])
    output, errors = run.communicate()
    assert run.returncode == 0, errors
    [trial] = json.loads(output)["trials"]
    assert (trial["status"], trial["release"], trial["keeps_results"]) == (
        "proved",
        "sender==1.1",
        False,
    )
    assert sorted(os.listdir(packages)) == ["sender-1.0.dist-info", "sender.py"]
