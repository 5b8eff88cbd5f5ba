"""The sampler rests while small objects only churn, and misses nothing that lasts."""

import time

import pytest

BYTES_HEADER = 33


def at_rest(workspace, python, then):
    return workspace.sampled(python, workspace.job("resting.py"), then, until="resting")


def final_samples(job):
    job.expect("done")
    return job.finish()


def weight_of(samples, length):
    sizes = samples["size"] - BYTES_HEADER
    return int(samples["weight"][(sizes == length) | (sizes == length + 1)].sum())


def test_a_growing_heap_ends_the_rest(workspace, any_python):
    samples = final_samples(at_rest(workspace, any_python, "grow"))
    assert 0.5 < weight_of(samples, 50) / (400_000 * 96) < 2


def test_replacing_old_objects_ends_the_rest(workspace, framework_python):
    samples = final_samples(at_rest(workspace, framework_python, "replace"))
    assert 0.5 < weight_of(samples, 200) / (100_000 * 240) < 2


def test_an_order_from_the_doctor_ends_the_rest(workspace, any_python):
    job = at_rest(workspace, any_python, "wait_for_the_doctor")
    job.tables.order("trim")
    job.expect("done")
    assert job.tables.header().cures_done == 1
    job.finish()


def test_the_doctor_is_heard_by_a_job_that_has_moved_on_to_other_work(workspace, any_python):
    job = at_rest(workspace, any_python, "make_only_large_objects")
    job.expect("changed")
    time.sleep(0.1)  # An order that came sooner might be noticed while the word is printed.
    job.tables.order("trim")
    while not job.tables.header().cures_done:
        job.tables.request_check()
        time.sleep(0.05)
    job.tables.close()
    assert job.process.poll() is None


def test_tracemalloc_may_come_and_go_during_a_rest(workspace, any_python):
    final_samples(at_rest(workspace, any_python, "trace"))


def test_a_leak_of_large_blocks_is_diagnosed_during_a_rest(workspace, framework_python):
    job = workspace.start(framework_python, workspace.job("resting.py"), "leak_large_blocks")
    assert job.stdout.readline() == "resting\n"
    [finding] = workspace.report_when(lambda report: report["verdict"] == "leak")["findings"]
    assert "kept" in finding["holder"]
    assert finding["bytes_per_second"] == pytest.approx(2_000_000, rel=0.3)
