"""How devices show in reports, comparisons and exports, from stored recordings."""

import io

import pytest
import stored
from msgspec.structs import replace
from prometheus_client.parser import text_string_to_metric_families

from stanch.diagnose.changes import changes_between
from stanch.diagnose.chart_data import chart_data_of
from stanch.diagnose.machines import diagnose_job
from stanch.export.prometheus import PrometheusExport
from stanch.export.tensorboard import TensorBoardExport
from stanch.report import changes, terminal
from stanch.units import GB, MB


def diagnosis_of(name):
    return diagnose_job(stored.parts_of(name))


def test_without_a_device_all_is_host_memory():
    diagnosis = diagnosis_of("lidar_onpolicy")
    assert diagnosis.machines[0].pools == [diagnosis.forecast] and not diagnosis.devices
    assert {diagnosis.forecast.pool, *(f.pool for f in diagnosis.findings)} == {"host"}


def test_ranks_share_one_finding_and_each_card_has_its_forecast():
    diagnosis = diagnosis_of("gpu_two_ranks")
    [finding], (host, *cards) = diagnosis.findings, diagnosis.machines[0].pools
    assert (finding.pools, finding.process_count, host.fits) == (["cuda:0", "cuda:1"], 2, True)
    for each in cards:
        assert each.seconds_left == pytest.approx(each.room_bytes / (MB / 2), rel=0.1)


def test_runs_on_one_machine_share_each_card():
    alone = diagnosis_of("gpu_two_ranks").forecast
    parts = stored.parts_of("gpu_two_ranks") + stored.parts_of("gpu_two_ranks")
    parts[1].start = replace(parts[1].start, unix_time=parts[0].start.unix_time + 1)
    together = diagnose_job(parts).forecast
    assert together.held_bytes == pytest.approx(2 * alone.held_bytes, rel=0.05)
    assert together.seconds_left == pytest.approx(alone.seconds_left / 2, rel=0.1)


def test_a_card_of_unknown_size_has_its_leak_and_no_forecast():
    [part] = stored.parts_of("gpu_kept_outputs")
    for reading in part.devices["cuda:0"].readings:
        reading.limit = replace(reading.limit, size=0, room=0)
    diagnosis = diagnose_job([part])
    assert (diagnosis.verdict, diagnosis.forecast.fits) == ("leak", None)
    assert "Its size is not known." in stored.rendered(diagnosis)


def test_a_comparison_has_the_leak_and_the_peak_of_each_pool():
    found = changes_between(diagnosis_of("gpu_kept_outputs"), diagnosis_of("gpu_evaluation_spike"))
    terminal.write(changes.page(found), page := io.StringIO())
    rows = {line.split("  ")[1]: line for line in page.getvalue().splitlines()[2:]}
    assert found.outcome == "better" and "predictions on cuda:0" in rows["went"]
    assert "258 MB" in rows["peak on cuda:0"] and "embeddings.T" in rows["peak on cuda:0"]
    assert "258 MB" not in rows["peak"]


def test_the_exports_have_each_device(tmp_path):
    history = chart_data_of(stored.parts_of("gpu_two_ranks"))
    families = text_string_to_metric_families(PrometheusExport(history).text().decode())
    values = {(s.name, s.labels.get("pool")): s.value for f in families for s in f.samples}
    assert values["stanch_device_limit_bytes", "cuda:1"] == GB < values["stanch_limit_bytes", None]
    assert values["stanch_device_leak_bytes_per_second", "cuda:0"] == pytest.approx(MB / 2, rel=0.1)
    (export := TensorBoardExport(tmp_path)).write(history)
    export.close()
    [events] = tmp_path.iterdir()
    assert b"memory/cuda1/hours_left" in events.read_bytes()
