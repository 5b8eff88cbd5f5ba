"""How the claims of causes are settled, and that the diagnosis keeps its numbers in one place."""

import ast
import pkgutil

import pytest
import stored
from interpreters import ROOT

from stanch.diagnose import causes
from stanch.diagnose.case import open_case
from stanch.diagnose.causes import container_growth
from stanch.diagnose.causes.order import ORDER
from stanch.diagnose.claims import Excuse
from stanch.diagnose.settle import settle
from stanch.diagnose.measure.timeline import Timeline

DIAGNOSE = ROOT / "src" / "stanch" / "diagnose"


@pytest.fixture
def case():
    return open_case(Timeline(*stored.parts_of("lidar_onpolicy")))


def test_every_cause_is_asked_once():
    names = {module.name for module in pkgutil.iter_modules(causes.__path__)} - {"order"}
    asked = [cause.__name__.rpartition(".")[2] for cause in ORDER]
    assert sorted(asked) == sorted(name for name in names if name[0] != "_")


def test_a_claim_has_no_effect_until_it_is_settled(case):
    [claim] = container_growth.explain(case)
    settled = settle(case, [claim])
    assert [finding.cause for finding in settled.findings] == ["container_growth"]
    assert list(container_growth.explain(settled)) == []
    assert (case.findings, list(container_growth.explain(case))) == ([], [claim])


def test_of_two_claims_to_one_growth_the_first_wins(case):
    [claim] = container_growth.explain(case)
    excuse = Excuse(process=claim.process, takes=claim.takes, note="Harmless.")
    first, second = settle(case, [claim, excuse, claim]), settle(case, [excuse, claim])
    assert (len(first.findings), first.notes) == (1, ())
    assert (second.findings, second.notes) == ([], ("Harmless.",))


def test_every_threshold_has_its_reason_above_it():
    for path in (DIAGNOSE / "thresholds").glob("*.py"):
        lines = path.read_text().splitlines()
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Assign | ast.AnnAssign):
                assert lines[node.lineno - 2].lstrip().startswith("# "), f"{path}:{node.lineno}"


def test_no_comparison_outside_thresholds_has_a_bare_number():
    # Zero, one and two are arithmetic: nothing, all, a pair, the later half.
    found = {
        f"{path.name}: {ast.unparse(comparison)}"
        for path in [*DIAGNOSE.glob("*.py"), *DIAGNOSE.glob("causes/*.py")]
        for comparison in ast.walk(ast.parse(path.read_text()))
        if isinstance(comparison, ast.Compare)
        for node in ast.walk(comparison)
        if isinstance(node, ast.Constant)
        and type(node.value) in (int, float)
        and node.value not in (0, 1, 2)
    }
    # These two comparisons affect only the wording.
    assert found == {"_ceilings.py: share < 0.01", "machines.py: len(names) < 4"}
