"""Jobs that a careless snapshot would hang or harm. Each checks itself until `stop` exists."""

import ctypes
import errno
import fcntl
import gc
import importlib
import itertools
import mmap
import os
import select
import signal
import socket
import sys
import tempfile
import threading
import time

kept = []  # it grows, so that each snapshot has something to release
failures = []


def goes_on(pause=0.002):
    time.sleep(pause)
    kept.append(bytes(500))
    return not os.path.exists("stop")


def in_threads(*works):
    def guarded(work):
        try:
            while goes_on():
                work()
        except BaseException as error:
            failures.append(error)

    threads = [threading.Thread(target=guarded, args=(work,)) for work in works]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert not failures, failures


def malloc_threads():
    libc = ctypes.CDLL(None)  # its calls release the GIL
    libc.strdup.restype, libc.free.argtypes = ctypes.c_void_p, [ctypes.c_void_p]
    texts = [b"x" * size for size in (10, 700, 5000, 200_000)]

    def work():
        for text in texts * 10:
            block = libc.strdup(text)
            assert ctypes.string_at(block) == text
            libc.free(block)

    in_threads(*[work] * 4)


def openblas():
    import numpy as np

    matrix = np.random.default_rng(0).random((300, 300))
    expected = matrix @ matrix

    def work():
        assert np.allclose(matrix @ matrix, expected)
        time.sleep(0.02)

    in_threads(work, work)


def openmp():
    import torch

    torch.set_num_threads(4)
    values = torch.arange(500_000.0)
    expected = values.sqrt()

    def work():
        assert torch.equal(values.sqrt(), expected)
        time.sleep(0.05)

    in_threads(work)


def grpc_calls():
    from concurrent.futures import ThreadPoolExecutor

    import grpc

    echo = grpc.unary_unary_rpc_method_handler(lambda request, _: request)
    server = grpc.server(ThreadPoolExecutor(2))
    server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler("s", {"echo": echo})])
    server.add_insecure_port("unix:socket")
    server.start()

    def work():
        with grpc.insecure_channel("unix:socket") as channel:
            assert channel.unary_unary("/s/echo")(b"ping", timeout=120) == b"ping"
            kept.append(channel)
        time.sleep(0.05)

    in_threads(work, work)
    server.stop(0).wait()


def imports():
    with open("slow_module.py", "w") as file:
        file.write("import time\ntime.sleep(0.01)\nANSWER = [str(n) for n in range(500)]\n")
    sys.path.insert(0, "")

    def work():
        assert len(importlib.import_module("slow_module").ANSWER) == 500
        del sys.modules["slow_module"]

    in_threads(work, lambda: importlib.import_module("json.tool"))


def forks():
    signals = []
    signal.signal(signal.SIGCHLD, lambda *_: signals.append(1))
    count = 0
    while goes_on(0.05):
        pid = os.fork()
        if pid == 0:
            os._exit(len([str(n) for n in range(3000)]) % 256)
        assert os.wait() == (pid, (3000 % 256) << 8)
        count += 1
    assert len(signals) == count


def signal_handlers():
    handled = []
    reader, writer = os.pipe()
    os.set_blocking(writer, False)
    signal.set_wakeup_fd(writer)
    signal.signal(signal.SIGALRM, lambda *_: handled.append([str(n) for n in range(200)][-1]))
    signal.signal(signal.SIGUSR1, lambda *_: handled.append("own"))
    signal.setitimer(signal.ITIMER_REAL, 0.004, 0.004)
    sent = 0
    while goes_on():
        os.kill(os.getpid(), signal.SIGUSR1)
        sent += 1
        assert set(os.read(reader, 60_000)) <= {signal.SIGALRM, signal.SIGUSR1}
    assert signal.setitimer(signal.ITIMER_REAL, 0)[1] > 0
    assert handled.count("own") == sent and "199" in handled


def audit_hook():
    def refuse(event, arguments):
        assert event not in ("builtins.id", "gc.get_objects", "sys._current_frames"), event

    if sys.version_info >= (3, 8):  # noqa: UP036
        sys.addaudithook(refuse)
    in_threads(*[lambda: [str(n) for n in range(20_000)]] * 2)


def finalizers():
    gc.disable()
    shared, paths, folders = mmap.mmap(-1, 4096), [], []

    class Cleaner:
        def __init__(self, path):
            self.cycle, self.path, self.payload = self, path, bytes(5000)

        def __del__(self):
            shared[0] = 1
            os.unlink(self.path)

    with open("log", "w") as log:
        log.write("unflushed")
        while goes_on(0.1):
            if len(paths) > 200:  # every copy runs all of their finalizers
                continue
            folders.append(tempfile.TemporaryDirectory(dir="."))
            descriptor, path = tempfile.mkstemp(dir=".")
            os.close(descriptor)
            Cleaner(path)
            paths += [path, folders[-1].name]
        assert all(map(os.path.exists, paths)) and shared[0] == 0
        assert os.path.getsize("log") == 0


def locks_and_ports():
    with socket.create_server(("127.0.0.1", 0)) as first:
        address = first.getsockname()
    with open("data", "wb") as file:
        file.write(bytes(4096))
    for access in itertools.cycle([mmap.ACCESS_READ, mmap.ACCESS_COPY, mmap.ACCESS_WRITE]):
        reader, writer = os.pipe2(os.O_NONBLOCK)
        with open("data", "r+b") as file, socket.create_server(address):
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            with mmap.mmap(file.fileno(), 0, access=access):
                assert [str(n) for n in range(2000)]  # so a snapshot mostly begins here
        os.close(writer)
        assert os.read(reader, 1) == b""
        os.close(reader)
        if not goes_on():
            break


def awkward_classes():
    touched, lock = [], threading.Lock()
    lock.acquire()

    def raises(*_):
        touched.append(1)
        raise RuntimeError

    def blocks(*_):
        touched.append(1)
        lock.acquire()

    names = ("__len__", "__getattr__", "__repr__", "__iter__", "__sizeof__", "__eq__", "__hash__")
    kinds = [
        type(f"Awkward{base.__name__}", (base,), dict.fromkeys(names, method))
        for base in (object, list, dict)
        for method in (raises, blocks)
    ]
    things, held = [], [kind() for kind in kinds]
    while goes_on(0.05):
        things += [kind() for kind in kinds]
        for holder in held:
            if isinstance(holder, list):
                list.append(holder, bytes(2000))
    assert not touched


def blocking_calls():
    """The kernel breaks these with EINTR whenever their thread is stopped, however briefly."""
    libc, poller = ctypes.CDLL(None, use_errno=True), select.epoll()
    nothing, pause = ctypes.create_string_buffer(128), (ctypes.c_long * 2)(0, 50_000_000)

    def polls():
        assert libc.epoll_wait(poller.fileno(), nothing, 1, 50) == 0

    def awaits_a_signal():
        assert libc.sigtimedwait(nothing, None, pause) == -1
        assert ctypes.get_errno() == errno.EAGAIN

    in_threads(polls, awaits_a_signal, lambda: [str(n) for n in range(100)])


def loader():
    """One thread holds a lock of the dynamic linker while it waits for the GIL."""
    libc = ctypes.CDLL(None)
    libc.dlopen.restype, libc.dlclose.argtypes = ctypes.c_void_p, [ctypes.c_void_p]

    @ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_size_t, ctypes.c_void_p)
    def visit(*_):
        time.sleep(0.0002)
        return not [str(n) for n in range(20)]

    def lists_libraries():
        assert libc.dl_iterate_phdr(visit, None) == 0
        time.sleep(0.01)

    def loads_and_unloads():
        assert libc.dlclose(libc.dlopen(b"libresolv.so.2", os.RTLD_LAZY)) == 0

    in_threads(lists_libraries, loads_and_unloads, lambda: [str(n) for n in range(100)])


def libc_as_data():
    """As a symbolizer maps it. The copy lies below the library itself."""
    with open("/proc/self/maps") as maps:
        path = next(line.split()[-1] for line in maps if "/libc.so" in line)
    with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY) as copy:
        while goes_on():
            assert [str(n) for n in range(100)]
        assert copy[:] == file.read()


def data_loader():
    import torch

    dataset = torch.utils.data.TensorDataset(torch.arange(4000.0).reshape(400, 10))
    loader = torch.utils.data.DataLoader(dataset, 20, num_workers=2, persistent_workers=True)
    while goes_on():
        total = 0
        for (batch,) in loader:
            total += int(batch.sum())
            time.sleep(0.02)
        assert total == sum(range(4000))


globals()[sys.argv[1]]()
print("unharmed")
