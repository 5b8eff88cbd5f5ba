"""The fixtures. pytest loads this file in every run, so it imports little."""

import json
import os
from collections.abc import Callable
from typing import TYPE_CHECKING

import pytest

from stanch.testing import RERUN

if TYPE_CHECKING:
    from stanch.testing.rerun import Reruns

Step = Callable[[], object]


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items: list[pytest.Item]) -> None:
    if RERUN in os.environ:
        nodeid = json.loads(os.environ[RERUN])[-1]
        items[:] = [item for item in items if item.nodeid == nodeid]


@pytest.fixture
def _stanch_reruns(request: pytest.FixtureRequest) -> "Reruns":
    from stanch.testing.rerun import Reruns

    return Reruns(request)


@pytest.fixture
def assert_no_leak(_stanch_reruns: "Reruns") -> Callable[[Step], None]:
    """Call it with one step of work. It repeats the step, and fails the test if that leaks."""
    from stanch.testing.check import LeakCheck

    return LeakCheck(_stanch_reruns)


@pytest.fixture
def assert_peak_under(_stanch_reruns: "Reruns") -> Callable[[str | int, Step], None]:
    """Call it with a size, like "200M", and a step. It fails if the step ever adds more."""
    from stanch.testing.budget import PeakCheck

    return PeakCheck(_stanch_reruns)
