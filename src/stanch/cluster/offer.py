"""Decides, before the job starts, whether it may connect to a running Ray cluster."""

from pathlib import Path

from stanch.collect.system import proc
from stanch.collect.system.host import LOCAL

_HOOK = Path(__file__).parent / "in_ray" / "hook.py"


def _shares_our_network(pid: int) -> bool:
    try:
        return LOCAL.link(f"/proc/{pid}/ns/net") == LOCAL.link("/proc/self/ns/net")
    except PermissionError:  # The process is another user's.
        return True
    except OSError:  # The process has ended.
        return False


def raylets() -> list[int]:
    everyone = proc.identities(LOCAL, proc.running_pids(LOCAL))
    return [
        pid for pid, own in everyone.items() if own.name == "raylet" and _shares_our_network(pid)
    ]


def variables_for_job() -> dict[bytes, bytes]:
    """Return the variable that enables sampler/hooks/ray_hook.c, if this machine has a raylet. A
    driver cannot connect without one."""
    return {b"STANCH_RAY": bytes(_HOOK)} if raylets() else {}


def blind_spot_of(words: list[str]) -> str | None:
    if Path(words[0]).name == "ray" and words[1:3] == ["job", "submit"]:
        return (
            "this watches only the program that submits. To watch the job, put stanch in "
            "its entrypoint: ray job submit -- stanch run train.py"
        )
    return None
