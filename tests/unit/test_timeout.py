"""The probe's time limit. The test has a process of its own, since the limit takes over SIGALRM."""

import sys

JOB = """
    import threading, time
    from stanch.probe.timeout import attempt

    def work(seconds):
        until = time.process_time() + seconds
        while time.process_time() < until:
            pass
        return "done"

    def work_on_a_busy_machine():
        for _ in range(20):
            work(0.01)
            time.sleep(0.1)
        return "done"

    lock = threading.Lock()
    lock.acquire()
    for action in (work_on_a_busy_machine, lock.acquire, lambda: work(1000)):
        print(attempt(action, seconds=1))
"""


def test_slow_work_is_awaited_but_not_a_lock_or_endless_work(workspace):
    done = workspace.plain(sys.executable, workspace.write("job.py", JOB))
    assert done.stdout.split() == ["done", "None", "None"], done.stderr
