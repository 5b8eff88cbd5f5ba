"""Sampled small objects move, and leave Python's own heap as a plain run would have it."""

import sys

from stanch.collect.sampler.tables import MAX_SAMPLES
from stanch.units import MB

PREAMBLE = """if True:
        import ctypes, sys
        from ctypes import c_size_t, c_void_p
        api = ctypes.pythonapi
        api.PyMem_Malloc.restype = api.PyMem_Realloc.restype = c_void_p
        api.PyMem_Realloc.argtypes = [c_void_p, c_size_t]
        api.PyMem_Free.argtypes = [c_void_p]"""


def samples_after(workspace, python, source):
    """Run the source, which makes its own assertions, and return the samples that it leaves."""
    source = f"{PREAMBLE}{source}\ninput('done\\n')"
    return workspace.sampled(python, "-c", source, until="done").finish()


def test_neighbours_of_a_sampled_block_lie_where_they_would(workspace, any_python):
    # Freed blocks are handed out again in the same order, so both rounds get the same addresses.
    source = """
        def addresses():
            blocks = (c_void_p * 20_000)()
            for index in range(len(blocks)):
                blocks[index] = api.PyMem_Realloc(api.PyMem_Malloc(440), 488)
            found = list(blocks)
            for block in reversed(found):
                api.PyMem_Free(block)
            return found

        pins = [api.PyMem_Malloc(488) for _ in range(80_000)]
        for block in pins[::2]:
            api.PyMem_Free(block)
        first, second = addresses(), addresses()
        moved = sum(one != other for one, other in zip(first, second))
        assert 10 < moved < 2000, moved"""
    samples_after(workspace, any_python, source)


def test_resizing_keeps_the_contents_and_loses_no_block(workspace, any_python):
    source = """
        import random
        rng = random.Random(0)
        pattern = bytes(rng.randrange(256) for _ in range(1000))

        def resize_many():
            for _ in range(30_000):
                block, old = None, 0
                for size in rng.sample(range(700), 4):
                    block = api.PyMem_Realloc(block, size)
                    assert ctypes.string_at(block, min(old, size)) == pattern[: min(old, size)]
                    ctypes.memmove(block, pattern, size)
                    old = size
                assert api.PyMem_Realloc(block, 1 << 60) is None
                assert ctypes.string_at(block, old) == pattern[:old]
                api.PyMem_Free(block)

        before = sys.getallocatedblocks()
        resize_many()
        assert sys.getallocatedblocks() - before < 60, sys.getallocatedblocks() - before"""
    samples_after(workspace, any_python, source)


def test_thinning_strands_no_placeholder(workspace):
    source = f"""
        libc = ctypes.CDLL(None)
        libc.mmap.argtypes = [c_void_p, c_size_t, *[ctypes.c_long] * 4]
        before = sys.getallocatedblocks()
        kept = [bytes(size % 400) for size in range(200_000)]
        for _ in range({MAX_SAMPLES + 1000}):
            libc.mmap(None, {8 * MB}, 3, 0x4022, -1, 0)
        del kept
        assert sys.getallocatedblocks() - before < 60, sys.getallocatedblocks() - before"""
    assert len(samples_after(workspace, sys.executable, source)) < MAX_SAMPLES


def test_placeholders_run_out_and_sampling_goes_on(workspace):
    # Thinning spares samples with a placeholder, so a table full of those would make it hang.
    most = MAX_SAMPLES // 4
    source = f"""
        import time
        kept, before = [], sys.getallocatedblocks()

        def placeholders_after_growing():
            for _ in range(20):
                for size in (40, 70, 130, 260):
                    kept.extend(bytes(size - 33) for _ in range(20_000 // size))
                time.sleep(0.01)
            return sys.getallocatedblocks() - before - len(kept)

        assert any(placeholders_after_growing() > {most - 200} for _ in range(600))
        placeholders = max(placeholders_after_growing() for _ in range(30))
        assert placeholders < {most + 100}, placeholders"""
    assert len(samples_after(workspace, sys.executable, source)) > most + 500
