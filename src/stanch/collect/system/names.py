"""Names a process as its user knows it. A name never holds the job's arguments."""

import os
import re
import shutil
from collections import Counter
from pathlib import Path
from typing import Literal, NamedTuple

from stanch.collect.system.host import Host
from stanch.collect.system.proc import printable
from stanch.recording.secrets import without_tokens

_PYTHON = re.compile(r"python[\d.]*[a-z]?(-dbg|\.bin)?")
# The first of m, c, W or X in a group of options takes the rest of the group, or the next word.
_TAKES_A_VALUE = re.compile(r"-[a-zA-Z]*?([mcWX])(.*)|--check-hash-based-pycs()()", re.S)
# These programs only prepare for the command that follows them.
_WRAPPERS = frozenset(
    """
    env nice ionice nohup setsid stdbuf taskset numactl chrt prlimit time timeout flock setpriv
    xvfb-run bash sh uv poetry pipenv pdm hatch pixi conda mamba micromamba
    """.split()  # noqa: SIM905
)
_LONGEST_NAME = 60
_RAY_TITLE = re.compile(r"ray::([\w<>-]+)(\.\w+)?")
_ENGINE_TITLE = re.compile(r"(VLLM|sglang)::[A-Za-z]+")
_RAY_DAEMONS = ("DashboardAgent", "RuntimeEnvAgent")
_KERNELS = ("ipykernel_launcher", "ipykernel", "colab_kernel_launcher", "ipython", "IPython")
# These are the rank variables of torchrun, Slurm and Open MPI, each with the count of ranks.
_RANK_VARIABLES = {
    "RANK": "WORLD_SIZE",
    "SLURM_PROCID": "SLURM_NTASKS",
    "OMPI_COMM_WORLD_RANK": "OMPI_COMM_WORLD_SIZE",
}


class PythonTarget(NamedTuple):
    """What a Python was told to run."""

    kind: Literal["script", "module", "code", "stdin"]
    text: str
    # This many words lead up to and include the target. The rest are the job's arguments.
    words: int


def target_of_python(words: list[str]) -> PythonTarget:
    rest = iter(enumerate(words[1:], 2))
    for count, word in rest:
        if option := _TAKES_A_VALUE.fullmatch(word):
            count, value = (count, option[2]) if option[2] else next(rest, (count, ""))
            if option[1] in ("m", "c"):
                return PythonTarget("module" if option[1] == "m" else "code", value, count)
        elif word == "-":
            break
        elif not word.startswith("-"):
            return PythonTarget("script", word, count)
    return PythonTarget("stdin", "", 1)


def _is_python(word: str) -> bool:
    return bool(_PYTHON.fullmatch(Path(word).name))


def words_that_name(words: list[str]) -> list[str]:
    """Return the start of a command, without the job's arguments or code."""
    target = target_of_python(words) if _is_python(words[0]) else None
    return words[: target.words if target and target.kind != "code" else 1]


def name_of_command(words: list[str]) -> str:
    """Return the name of the script or module for a Python, and else that of the program."""
    program = Path(words[0]).name[:_LONGEST_NAME]
    if not _is_python(words[0]):
        return program
    kind, text, _ = target_of_python(words)
    if kind == "code":
        return "multiprocessing worker" if "multiprocessing" in text else program
    return Path(text).name or program


def name_of_process(words: list[str], executable: str, earlier: str = "") -> str:
    """Name a process. A title that has replaced its command is not trusted: it may say anything."""
    first = words[0]
    is_own = Path(first).name == Path(executable).name or _is_python(first) or shutil.which(first)
    if first and is_own:
        return name_of_command(words)
    engine = _ENGINE_TITLE.match(first)
    return engine[0] if engine else earlier or Path(executable).name or "process"


def name_of_job(words: list[str]) -> str:
    """Name a job. Behind a wrapper, the first word that can be run names it."""
    wrapper = Path(words[0]).name
    for index, word in enumerate(words[1:] if wrapper in _WRAPPERS else (), 1):
        if wrapper.endswith("sh") and re.fullmatch(r"-[a-z]*c[a-z]*", word):
            break
        is_script = word.endswith((".py", ".sh")) and os.path.isfile(word)
        if words[index - 1] not in ("-n", "--name") and (is_script or shutil.which(word)):
            return name_of_job(words[index:])
    return name_of_command(words)


def executable_of(host: Host, pid: int) -> str:
    """Return the path of a process's executable, or an empty string if it is another user's."""
    try:
        return printable(host.link(f"/proc/{pid}/exe")).removesuffix(" (deleted)")
    except PermissionError:
        return ""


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

    def name(self, words: list[str], earlier: str, executable: str = "") -> str:
        title = _RAY_TITLE.match(words[0])
        if title is None:
            return name_of_process(words, executable, earlier)
        subject, method = without_tokens(title[1]), title[2]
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
