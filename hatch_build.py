"""Compiles the sampler while a wheel is built. Run it directly to rebuild in place."""

import subprocess
import sys
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

SAMPLER = Path(__file__).parent / "src" / "stanch" / "sampler"
LIBRARY = SAMPLER / "libstanch.so"
OVERLAY = SAMPLER / "liboverlay.so"
# Ray ships a whole folder to the nodes, so that folder has a copy.
FOR_RAY = SAMPLER.parent / "cluster" / "sitecustomize" / "libstanch.preload"


def compile_library(library: Path, folder: Path) -> None:
    """Zig's C compiler can link against glibc 2.17, which old containers have."""
    compiler = [sys.executable, "-m", "ziglang", "cc"]
    target = ["-target", "x86_64-linux-gnu.2.17", "-mcpu=baseline"]
    options = ["-std=gnu11", "-O2", "-Wall", "-Wextra", "-Werror", "-fPIC", "-s"]
    options += ["-fvisibility=hidden", "-fomit-frame-pointer", "-fno-strict-aliasing"]
    # On Intel cores since Skylake, a jump across such a boundary is slow.
    options += ["-mbranches-within-32B-boundaries", "-falign-functions=32"]
    # Lazy binding would enter the dynamic linker from inside malloc.
    linking = ["-shared", "-Wl,-z,now", "-ldl", "-lpthread"]
    sources = sorted(str(source) for source in folder.glob("*.c"))
    # A running job may have the old file mapped, so it is replaced, not rewritten.
    fresh = library.with_suffix(".new")
    command = [*compiler, *target, *options, *sources, *linking, "-o", str(fresh)]
    subprocess.run(command, check=True)
    fresh.replace(library)


def compile_sampler() -> None:
    compile_library(OVERLAY, SAMPLER / "overlay")
    compile_library(LIBRARY, SAMPLER)
    FOR_RAY.write_bytes(LIBRARY.read_bytes())


class SamplerHook(BuildHookInterface):  # type: ignore[type-arg]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        compile_sampler()
        build_data["pure_python"] = False
        build_data["tag"] = "py3-none-manylinux_2_17_x86_64"
        built = (LIBRARY, OVERLAY, FOR_RAY)
        build_data["artifacts"] += [path.relative_to(self.root).as_posix() for path in built]


if __name__ == "__main__":
    compile_sampler()
