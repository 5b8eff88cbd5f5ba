"""Names a process as its user knows it. A name never holds the job's arguments."""

import re
from collections import Counter
from pathlib import Path

_RAY_TITLE = re.compile(r"ray::([^\s.(]+)(\.\w+)?")
_RAY_DAEMONS = ("DashboardAgent", "RuntimeEnvAgent")
_KERNELS = ("ipykernel_launcher", "ipykernel", "colab_kernel_launcher", "ipython", "IPython")
# Of torchrun, Slurm and Open MPI, each with the variable that counts the ranks.
_RANK_VARIABLES = {
    "RANK": "WORLD_SIZE",
    "SLURM_PROCID": "SLURM_NTASKS",
    "OMPI_COMM_WORLD_RANK": "OMPI_COMM_WORLD_SIZE",
}


def name_of_command(words: list[str]) -> str:
    """The script or module for a Python, else the program."""
    program = Path(words[0]).name
    if not program.startswith("python"):
        return program[:60]
    rest = iter(words[1:])
    for word in rest:
        if word in ("-W", "-X"):
            next(rest, None)
        elif word == "-m":
            return next(rest, program)
        elif word == "-c":
            is_worker = "multiprocessing" in next(rest, "")
            return "multiprocessing worker" if is_worker else program
        elif not word.startswith("-"):
            return Path(word).name
    return program


def is_kernel(words: list[str]) -> bool:
    return name_of_command(words) in _KERNELS


def name_of_kernel(environment: dict[str, str]) -> str:
    notebook = Path(environment.get("JPY_SESSION_NAME", "")).name
    return notebook if notebook.endswith(".ipynb") else "IPython kernel"


def rank_in(environment: dict[str, str]) -> int | None:
    for rank, size in _RANK_VARIABLES.items():
        is_one_of_many = environment.get(size, "1") != "1"
        if is_one_of_many and re.fullmatch(r"[0-9]{1,9}", environment.get(rank, "")):
            return int(environment[rank])
    return None


class Namer:
    """Numbers the actors of each class on a machine, in the order that they are seen."""

    def __init__(self) -> None:
        self._actors: Counter[str] = Counter()

    def name(self, words: list[str], earlier: str) -> str:
        title = _RAY_TITLE.match(words[0])
        if title is None:
            return name_of_command(words)
        subject, method = title.groups()
        if subject in _RAY_DAEMONS:
            return subject
        if earlier.startswith(f"{subject}["):
            return earlier
        if subject == "IDLE" or subject.startswith(("IDLE_", "SPILL_", "RESTORE_", "DELETE_")):
            return earlier if earlier.startswith("Ray task") else "Ray worker"
        if not (method or subject.lstrip("_")[:1].isupper()):
            return f"Ray task {subject}"
        self._actors[subject] += 1
        return f"{subject}[{self._actors[subject] - 1}]"
