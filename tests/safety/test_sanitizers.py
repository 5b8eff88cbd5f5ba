"""The sampler's C under the address and undefined-behaviour sanitizers, in busy threads."""

import sys

import pytest

from stanch.collect.sampler.tables import Status
from stanch.supervise.command import SAMPLER

OTHER_LIBRARIES = ("attach", "overlay", "resuming")
SOURCES = [path for path in SAMPLER.parent.rglob("*.c") if path.parent.name not in OTHER_LIBRARIES]
# These files go unchecked, since AddressSanitizer calls malloc and mmap before it is ready.
RUN_WHILE_IT_STARTS = ("malloc", "mmap", "sampling_rate", "preload", "start")
JOB = """
    import ctypes, mmap, os, random, subprocess, threading
    libc = ctypes.CDLL(None)
    for name in ("malloc", "realloc", "aligned_alloc"):
        getattr(libc, name).restype = ctypes.c_void_p
    libc.free.argtypes = [ctypes.c_void_p]
    libc.realloc.argtypes = [ctypes.c_void_p, ctypes.c_size_t]

    def nested(depth):
        return nested(depth - 1) if depth else [str(n) for n in range(2000)]

    def churn(seed):
        rng, blocks = random.Random(seed), [None] * 200
        for step in range(20_000):
            slot, size = rng.randrange(200), 1 << rng.randrange(4, 17)
            if step % 3:
                blocks[slot] = libc.realloc(blocks[slot], size)
            else:
                libc.free(blocks[slot])
                blocks[slot] = libc.aligned_alloc(16, size) if step % 2 else libc.malloc(size)
            if step % 500 == 0:
                mmap.mmap(-1, 1 << 20).close()
                exec(compile("nested(500)", f"模型{step}.py", "exec"))
        for block in blocks:
            libc.free(block)

    threads = [threading.Thread(target=churn, args=(seed,)) for seed in range(6)]
    for thread in threads:
        thread.start()
    # preexec_fn rules out vfork, whose exec would leave AddressSanitizer's marks on this stack.
    subprocess.run(["true"], check=True, preexec_fn=int)
    assert os.system("true") == 0
    for thread in threads:
        thread.join()
    kept = bytearray(12_345_678)
    input("ready\\n")
"""


@pytest.mark.parametrize("sanitizer", ["address", "undefined"])
def test_threads_churn_cleanly(workspace, tool, sanitizer):
    gcc, library, checked = (
        tool("gcc"),
        workspace.folder / "libstanch.so",
        f"-fsanitize={sanitizer}",
    )
    options = ["-std=gnu11", "-O1", "-g", "-fPIC", "-fvisibility=hidden", "-fno-strict-aliasing"]
    for number, source in enumerate(SOURCES):
        is_exempt = sanitizer == "address" and source.stem in RUN_WHILE_IT_STARTS
        checks = [] if is_exempt else [checked, "-fno-sanitize-recover=all"]
        workspace.plain(gcc, *options, *checks, "-c", source, "-o", f"{number}.o", check=True)
    objects = workspace.folder.glob("*.o")
    workspace.plain(gcc, "-shared", "-Wl,-z,now", checked, *objects, "-o", library, check=True)
    settings = "verify_asan_link_order=0:detect_leaks=0:detect_stack_use_after_return=0"
    env = {"LD_PRELOAD": str(library), "ASAN_OPTIONS": settings, "PATH": "/usr/bin:/bin"}
    job = workspace.sampled(sys.executable, workspace.write("job.py", JOB), until="ready", **env)
    assert job.tables.header().status == Status.SAMPLING
    assert 12_345_679 in job.finish()["size"]
