"""However coarsely the sampler samples, the weights add up to what is live."""

import sys

import pytest

from stanch.collect.sampler.tables import MAX_SAMPLES, size_classes
from stanch.units import MB

PREAMBLE = """if True:
        import ctypes, time
        libc = ctypes.CDLL(None)
        libc.malloc.restype = libc.mmap.restype = ctypes.c_void_p
        libc.free.argtypes = [ctypes.c_void_p]
        libc.mmap.argtypes = [ctypes.c_void_p, ctypes.c_size_t, *[ctypes.c_long] * 4]
        libc.munmap.argtypes = [ctypes.c_void_p, ctypes.c_size_t]
        input("ready\\n")"""


@pytest.fixture
def samples_after(workspace):
    """Give a function that runs `source` with `libc` at hand, and returns the sampler's table."""

    def run(source, short_lived=()):
        source = f"{PREAMBLE}{source}\ninput('done\\n')"
        job = workspace.sampled(sys.executable, "-c", source, until="ready")
        job.tables.mark_short_lived(sum(1 << bit for bit in short_lived))
        job.go_on()
        job.expect("done")
        return job.finish()

    return run


def test_a_full_table_is_thinned_without_bias(samples_after):
    blocks, size = 70_000, 8 * MB  # Every block is sampled, and none is touched.
    samples = samples_after(f"""
        for _ in range({blocks}):
            libc.mmap(None, {size}, 3, 0x4022, -1, 0)""")
    assert len(samples) < MAX_SAMPLES < blocks
    assert int(samples["weight"].sum()) == pytest.approx(blocks * size, rel=0.03)


def test_blocks_kept_amid_churn_are_weighed_without_bias(samples_after):
    sizes, blocks = (4095, 4096, 12_000, 30_000, 60_000, 100_000), 8000
    samples = samples_after(f"""
        for _ in range({blocks}):
            for size in {sizes}:
                libc.free(libc.malloc(size))
                libc.malloc(size)
            time.sleep(0.001)""")
    shares = [samples["weight"][samples["size"] == size].sum() / (size * blocks) for size in sizes]
    assert shares == pytest.approx([1] * len(sizes), rel=0.4)
    assert sum(shares) / len(sizes) == pytest.approx(1, rel=0.16)


def test_large_blocks_are_seen_at_once_when_their_churn_ends(samples_after):
    samples = samples_after(f"""
        for _ in range(50_000):
            libc.free(libc.malloc({MB}))
        for _ in range(2):
            time.sleep(0.6)
            libc.free(libc.malloc({MB}))
        for _ in range(5):
            libc.malloc({MB + 1})""")
    weights = samples["weight"][samples["size"] == MB + 1].tolist()
    assert weights == pytest.approx([MB] * 5, rel=0.01)


def test_short_lived_classes_get_fewer_samples_and_no_bias(samples_after):
    short_lived, others, blocks = (3000, 5000, 12_000, 30_000), (40_000, 100_000), 12_000
    bits = [size.bit_length() - 1 for size in short_lived]
    source = f"""
        for _ in range({blocks}):
            for size in {short_lived + others}:
                libc.free(libc.malloc(size))
                libc.malloc(size)
            time.sleep(0.002)"""
    samples = samples_after(source, bits)
    kept = {size: samples[samples["size"] == size] for size in short_lived + others}
    assert [size_classes(kept[size])[0] for size in short_lived] == bits
    assert 2 * max(len(kept[size]) for size in short_lived) < min(
        len(kept[size]) for size in others
    )
    shares = [kept[size]["weight"].sum() / (size * blocks) for size in short_lived]
    assert sum(shares) / len(shares) == pytest.approx(1, rel=0.25)


def test_blocks_that_share_a_mark_are_each_forgotten(samples_after):
    size = 256 * MB
    samples = samples_after(f"""
        blocks = [libc.mmap(None, {size}, 3, 0x4022, -1, 0) for _ in range(6)]
        assert blocks[3] - blocks[4] == blocks[4] - blocks[5] == {size}
        for index in (4, 3, 5, 0):
            libc.munmap(blocks[index], {size})""")
    assert (samples["size"] == size).sum() == 2
