"""The `assert_no_leak` fixture. pytest loads this file in every run, so it imports little."""

import os
from collections.abc import Callable

import pytest

RERUN = "STANCH_RERUN"  # set in the run of pytest that stanch watches: "call pause nodeid"


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items: list[pytest.Item]) -> None:
    if RERUN in os.environ:
        nodeid = os.environ[RERUN].split(" ", 2)[2]
        items[:] = [item for item in items if item.nodeid == nodeid]


@pytest.fixture
def assert_no_leak(request: pytest.FixtureRequest) -> Callable[[Callable[[], object]], None]:
    """Call it with one step of work. It repeats the step, and fails the test if that leaks."""
    from stanch.testing.check import LeakCheck

    return LeakCheck(request)
