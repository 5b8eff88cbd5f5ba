"""Finds the installed packages that extend a trainer, and so count as the user's code."""

import functools
import importlib.metadata
import json
import os
import re
import shutil
from pathlib import Path
from urllib.parse import unquote, urlparse

from stanch.recording.packages import FRAMEWORKS

# This matches names such as `envs.wrappers.Stacker` and `envs:Maze-v0`.
_NAMED_OBJECT = re.compile(r"(?<![\w./-])([a-z_]\w*)(?:\.\w+)*(?=\.[A-Z]|:[A-Za-z_])")
_OPTION_FOR_PACKAGES = re.compile(r"--?[\w-]*(?:package|module|plugin|import)s?(?:=(.*))?")
_GROUPS_OF_TRAINERS = ("gym", "gymnasium", "lightning", "pytorch_lightning")


def folders_of(pid: int, python: str, variables: dict[str, str]) -> list[Path]:
    """Return the folders that hold the packages of the process's environment."""
    start = python if "/" in python else shutil.which(python, path=variables.get("PATH")) or ""
    given = [path for path in variables.get("PYTHONPATH", "").split(":") if "-packages" in path]

    def seen_from_here(path: str) -> Path:
        return Path(f"/proc/{pid}/{'root' if path.startswith('/') else 'cwd'}/{path}")

    own = seen_from_here(start).parent.parent.glob("lib/python3*/*-packages")
    return [*map(seen_from_here, given), *own]


def _named_by(words: list[str]) -> set[str]:
    names, is_listing = set(_NAMED_OBJECT.findall(" ".join(words))), False
    for word in words:
        option = _OPTION_FOR_PACKAGES.fullmatch(word)
        is_listing = bool(option) or (is_listing and not word.startswith("-"))
        listed = (option[1] or "") if option else word * is_listing
        names.update(name.partition(".")[0] for name in listed.split(","))
    return set(filter(str.isidentifier, names))


def _is_made_from_source(release: importlib.metadata.Distribution) -> bool:
    """Return whether pip built this from git or a folder. Conda names folders that are not here."""
    origin = json.loads(release.read_text("direct_url.json") or "{}")
    folder = Path(unquote(urlparse(origin.get("url", "")).path))
    return "vcs_info" in origin or ("dir_info" in origin and os.path.isdir(folder))


def _is_plugin(release: importlib.metadata.Distribution, trainer: str) -> bool:
    groups = {group.partition(".")[0] for group in release.entry_points.groups}
    return not groups.isdisjoint((trainer, *_GROUPS_OF_TRAINERS)) or _is_made_from_source(release)


@functools.cache
def _declared_in(folder: Path, trainer: str) -> set[str]:
    releases = importlib.metadata.distributions(path=[str(folder)])
    files = (file for each in releases if _is_plugin(each, trainer) for file in each.files or ())
    return {file.parts[0].removesuffix(".py") for file in files if file.suffix == ".py"}


def plugins_in(folders: list[Path], words: list[str], trainer: str) -> set[str]:
    """Return the packages that the command names, that pip built from a folder or git, or that
    declare an entry point for a trainer."""
    found, named = set(), _named_by(words)
    for folder in folders:
        found |= {n for n in named if (folder / n).is_dir() or (folder / f"{n}.py").is_file()}
        found |= _declared_in(folder.resolve(), trainer)
    return set(filter(str.isidentifier, found)) - FRAMEWORKS
