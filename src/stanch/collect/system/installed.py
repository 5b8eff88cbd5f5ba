"""Finds the job's own code when it was installed, and so lies among the libraries."""

import contextlib
import os
import re
from typing import NamedTuple

from stanch.collect.system import plugins, proc
from stanch.collect.system.host import LOCAL, Host
from stanch.collect.system.names import target_of_python
from stanch.recording.packages import LAUNCHERS

_CONSOLE_SCRIPT = re.compile(
    rb"^from (\w+)[\w.]* import .*^ +sys\.exit\([\w.]+\(\)\)\s*\Z", re.M | re.S
)
_LONGEST_CONSOLE_SCRIPT = 1024


class Installed(NamedTuple):
    package: str = ""  # This package's files count as the user's.
    script: str = ""  # The console script of this name does not count as the user's.
    plugins: frozenset[str] = frozenset()  # These packages count as the user's too.

    @property
    def packages(self) -> list[str]:
        return list(filter(None, [self.package, *sorted(self.plugins)]))

    def is_users(self, file: str, as_sampled: bool) -> bool:
        """Return whether a file is the user's. Early samples were judged by their path alone."""
        if self.script and os.path.basename(file) == self.script:
            return False
        inside = re.search(r"-packages/([^/.]+)(/|\.py$)", file)
        return as_sampled or bool(inside and inside[1] in self.packages)


def _of_script(host: Host, pid: int, path: str) -> Installed:
    if inside := re.search(r"-packages/(\w+)", path):
        return Installed(inside[1])
    whole = os.path.join(f"/proc/{pid}/cwd", path)
    [size] = [length for _, length, _ in host.sizes((os.fsencode(whole),)).values()] or [0]
    is_apt = 0 < size <= _LONGEST_CONSOLE_SCRIPT and not path.endswith(".py")
    found = _CONSOLE_SCRIPT.search(host.read_each((whole,))[0]) if is_apt else None
    return Installed(found[1].decode(), os.path.basename(path)) if found else Installed()


def _named_in(host: Host, pid: int, words: list[str]) -> Installed:
    kind, text, _ = target_of_python(words)
    if kind == "script":
        return _of_script(host, pid, text)
    return Installed(text.partition(".")[0] if kind == "module" else "")


def installed_job(host: Host, pid: int, words: list[str], inherited: Installed) -> Installed:
    """Find the job's packages from a command line. A worker that names none has its parent's."""
    package, script, _ = _named_in(host, pid, words)
    package = ("" if package in LAUNCHERS else package) or inherited.package
    found = inherited.plugins
    if host is LOCAL:
        with contextlib.suppress(OSError, ValueError, TypeError):  # Metadata may be damaged.
            folders = plugins.folders_of(pid, words[0], proc.environment(host, pid))
            found |= plugins.plugins_in(folders, words[1:], package)
    return Installed(package, script or inherited.script, found)
