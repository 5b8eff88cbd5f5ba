"""Turns what the user typed into the job's arguments and environment."""

import os
import re
import shutil
import stat
import tempfile
import zlib
from pathlib import Path

from stanch.errors import CANNOT_EXECUTE, NOT_FOUND, StanchError

SAMPLER = Path(__file__).parent.parent / "sampler" / "libstanch.so"
# A preloaded sampler or AddressSanitizer must stay first, as in sampler/hooks/children.c.
_MUST_STAY_FIRST = re.compile(rb"[^: ]*(libstanch|libasan\.|libclang_rt\.asan)")


def _on_path(*names: str) -> str:
    for name in names:
        if shutil.which(name):
            return name
    raise StanchError(f"no {names[0]} on PATH to run the script with", NOT_FOUND)


def _is_bare_text(path: str) -> bool:
    """Return whether this is a script with no #! line, which only a shell can run."""
    try:
        with open(path, "rb") as file:
            start = file.read(80)
    except OSError:
        return False
    return not start.startswith((b"#!", b"\x7fELF")) and b"\0" not in start


def resolve(words: list[str]) -> list[str]:
    program = words[0]
    is_file, found = os.path.isfile(program), shutil.which(program)
    runs_itself = found is not None and not _is_bare_text(found)
    if program.endswith(".py") and is_file and not (runs_itself and "/" in program):
        return [_on_path("python", "python3"), *words]
    if found:
        return words if runs_itself else [_on_path("bash", "sh"), found, *words[1:]]
    if program.endswith(".sh") and is_file:
        if os.access(program, os.X_OK):
            return resolve([f"./{program}", *words[1:]])
        return [_on_path("bash", "sh"), *words]
    if os.path.isdir(program):
        raise StanchError(f"{program} is a folder, not a command", CANNOT_EXECUTE)
    if is_file:
        problem = "is not on PATH; write ./ before it"
        problem = problem if os.access(program, os.X_OK) else "is not executable"
        raise StanchError(f"{program} {problem}", CANNOT_EXECUTE)
    what = "file" if program.endswith((".py", ".sh")) or "/" in program else "command"
    raise StanchError(f"no such {what}: {program}", NOT_FOUND)


def preloadable(library: Path) -> bytes:
    """Return a path for LD_PRELOAD, which splits at spaces and colons. This may be of a copy."""
    if not library.is_file():
        raise StanchError(f"{library} is missing; install stanch again")
    if not set(str(library)) & set(" :$'"):
        return bytes(library)
    code = library.read_bytes()
    folder = Path(tempfile.gettempdir()) / f"stanch-{os.getuid()}"
    copy = folder / f"{library.stem}-{zlib.crc32(code):08x}.so"
    try:
        folder.mkdir(mode=0o700, exist_ok=True)
        status = folder.lstat()
        if status.st_uid != os.getuid() or status.st_mode != stat.S_IFDIR | 0o700:
            raise StanchError(f"{folder} is not a private folder of yours; remove it")
        if not copy.exists():
            fresh = copy.with_suffix(f".{os.getpid()}")
            fresh.write_bytes(code)
            fresh.replace(copy)
    except OSError as error:
        raise StanchError(f"cannot copy {library.name} to {folder}: {error.strerror}") from None
    return bytes(copy)


def received_environment() -> dict[bytes, bytes]:
    """Return the environment that stanch was given. os.environ has Python's locale changes."""
    try:
        entries = Path("/proc/self/environ").read_bytes().split(b"\0")
    except OSError:
        return dict(os.environb)
    return dict(entry.split(b"=", 1) for entry in entries if b"=" in entry[1:])


def with_sampler(environment: dict[bytes, bytes]) -> dict[bytes, bytes]:
    theirs = environment.get(b"LD_PRELOAD")
    if theirs is None:
        return environment | {b"LD_PRELOAD": preloadable(SAMPLER)}
    if _MUST_STAY_FIRST.match(theirs):
        return environment
    return environment | {b"LD_PRELOAD": preloadable(SAMPLER) + b":" + theirs}
