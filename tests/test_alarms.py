"""What is said while the job runs."""

import sys

from conftest import next_said


def test_a_warning_is_withdrawn_when_growth_ends_and_comes_again_when_it_resumes(workspace):
    source = """
        import os, time
        kept = []
        while True:
            if not os.path.exists("rest"):
                kept.append(os.urandom(20_000))
            time.sleep(0.02)
        """
    job = workspace.start(sys.executable, workspace.write("train.py", source))
    assert next_said(job).startswith("stanch: LEAK")
    (workspace.folder / "rest").touch()
    assert next_said(job) == (
        "stanch: WITHDRAWN: global kept was called a leak, but it has levelled off.\n"
    )
    (workspace.folder / "rest").unlink()
    assert next_said(job).startswith("stanch: LEAK")
