"""The pytest plugin, in a real run of pytest."""

import sys

STEPS = """
    import collections, os, time
    import pytest

    def test_healthy(assert_no_leak):
        assert_no_leak(lambda: sorted(os.urandom(1000)))

    @pytest.mark.parametrize("size", [3000])
    def test_leak(assert_no_leak, size):
        history = []
        assert_no_leak(lambda: None)
        assert_no_leak(lambda: history.append(os.urandom(size)))

    def test_buffer(assert_no_leak):
        replay = collections.deque(maxlen=10**6)
        assert_no_leak(lambda: replay.append(os.urandom(3000)))

    def test_finite(assert_no_leak):
        replay, batches = collections.deque(maxlen=10**6), iter(range(50_000))

        def step():
            time.sleep(0.0001)  # so that no machine runs out of batches in the first look
            replay.append(os.urandom(3000 + next(batches) % 2))

        assert_no_leak(step)
"""


def run_pytest(workspace, *words):
    env = {k: v for k, v in workspace.env.items() if not k.startswith("PYTEST")}
    return workspace.plain(sys.executable, "-m", "pytest", "-rA", *words, env=env).stdout


def test_only_the_step_that_leaks_fails_and_it_gets_the_diagnosis(workspace):
    workspace.write("test_steps.py", STEPS)
    output = run_pytest(workspace, "-n", "2")
    assert "1 failed, 3 passed" in output, output
    assert "FAILED test_steps.py::test_leak[3000]" in output
    assert f"test_steps.py:{workspace.line_of('test_steps.py', 'history.append')}" in output
    assert "test_leak() local history (list of" in output
    assert not (workspace.folder / "state").exists()


def test_installed_but_unused_it_loads_next_to_nothing(workspace):
    workspace.write(
        "test_other.py",
        """
        import sys
        def test_modules():
            ours = sorted(name for name in sys.modules if name.startswith("stanch"))
            assert ours == ["stanch", "stanch.testing", "stanch.testing.plugin"]
        """,
    )
    assert "1 passed" in run_pytest(workspace)


def test_only_the_step_that_passes_its_budget_fails_and_it_gets_the_line(workspace):
    workspace.write(
        "test_peaks.py",
        """
        import mmap

        def test_within(assert_peak_under):
            assert_peak_under("100M", lambda: len(b"x" * 30_000_000))

        def test_mapped_file(assert_peak_under, tmp_path):
            (tmp_path / "data").write_bytes(bytes(60_000_000))
            with open(tmp_path / "data", "rb") as file:
                mapped = mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ)
            assert_peak_under(30_000_000, lambda: mapped.find(b"x"))

        def test_over(assert_peak_under):
            assert_peak_under("100M", lambda: None)
            assert_peak_under("100M", lambda: len(b"y" * 150 * 2**20))
        """,
    )
    output = run_pytest(workspace)
    assert "1 failed, 2 passed in" in output, output
    assert "over its budget of 100 MB" in output
    assert f"150 MB  test_peaks.py:{workspace.line_of('test_peaks.py', '150 * 2')}" in output
