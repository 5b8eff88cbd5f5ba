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
