"""Compiles the sampler while a wheel is built. Run it directly to rebuild in place.

Set STANCH_BUILD_MACHINE to build for another architecture. That too replaces the libraries in the
tree, so build such a wheel from a source archive, as `make wheels` does.
"""

import json
import os
import platform
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import cffi
from elftools.elf.elffile import ELFFile
from hatchling.builders.hooks.plugin.interface import BuildHookInterface

SAMPLER = Path(__file__).parent / "src" / "stanch" / "sampler"
LIBRARY = SAMPLER / "libstanch.so"
RESUMING = SAMPLER / "libstanch-resuming.so"
ATTACH_LIBRARY = SAMPLER / "libstanch-attach.so"
OVERLAY = SAMPLER / "liboverlay.so"
TRAMPOLINE = SAMPLER / "attach" / "trampoline.c"
LAYOUT = SAMPLER / "tables.json"
# Ray ships a whole folder to the nodes, so that folder has a copy of the library.
FOR_RAY = SAMPLER.parent / "cluster" / "sitecustomize" / "libstanch.preload"
# On Intel cores since Skylake, a jump across a 32-byte boundary is slow.
TUNING = {"x86_64": ["-mbranches-within-32B-boundaries"], "aarch64": []}
# Where the kernel checks indirect calls, they must land on a marker instruction.
LANDING_PADS = {"x86_64": ["-fcf-protection=branch"], "aarch64": ["-mbranch-protection=bti"]}
_TRAMPOLINE_SYMBOLS = ("stub_", "trampoline_address")
MACHINE = os.environ.get("STANCH_BUILD_MACHINE", platform.machine())


def _compile(output: Path, sources: list[Path], more: list[str]) -> None:
    """Compile with Zig, which can link against the glibc 2.17 that old containers have."""
    compiler = [sys.executable, "-m", "ziglang", "cc"]
    target = ["-target", f"{MACHINE}-linux-gnu.2.17", "-mcpu=baseline"]
    options = ["-std=gnu11", "-Wall", "-Wextra", "-Werror", "-fPIC"]
    options += ["-fomit-frame-pointer", "-fno-strict-aliasing"]
    command = [*compiler, *target, *options, *map(str, sorted(sources)), *more]
    subprocess.run([*command, "-o", str(output)], check=True)


def compile_library(library: Path, sources: list[Path]) -> None:
    options = ["-O2", "-s", "-fvisibility=hidden", *TUNING[MACHINE], "-falign-functions=32"]
    # Lazy binding would enter the dynamic linker from inside malloc.
    linking = ["-shared", "-Wl,-z,now", "-ldl", "-lpthread"]
    # A running job may have the old file mapped, so it is replaced, not rewritten.
    fresh = library.with_suffix(".new")
    _compile(fresh, sources, [*options, *linking])
    fresh.replace(library)


def compile_trampoline() -> dict[str, object]:
    """Return the trampoline's machine code, and the offsets of its symbols in that code."""
    options = ["-Oz", "-c", "-fno-function-sections", "-fno-stack-protector", "-fno-builtin"]
    options += ["-fno-jump-tables", "-fno-semantic-interposition", *LANDING_PADS[MACHINE]]
    with tempfile.TemporaryDirectory() as folder:
        _compile(Path(folder, "trampoline.o"), [TRAMPOLINE], options)
        with Path(folder, "trampoline.o").open("rb") as file:
            elf: Any = ELFFile(file)
            if elf.get_section_by_name(".rela.text"):
                sys.exit("trampoline.c refers to something outside its own code")
            symbols = elf.get_section_by_name(".symtab").iter_symbols()
            offsets = {
                s.name: s["st_value"] for s in symbols if s.name.startswith(_TRAMPOLINE_SYMBOLS)
            }
            return {"code": elf.get_section_by_name(".text").data().hex(), "offsets": offsets}


def _as_dtype(ffi: cffi.FFI, kind: Any) -> Any:
    """Return a C type in the form that NumPy's `dtype` takes, once each array is made a tuple."""
    if kind.kind == "struct":
        return {
            "names": [name for name, _ in kind.fields],
            "formats": [_as_dtype(ffi, field.type) for _, field in kind.fields],
            "offsets": [field.offset for _, field in kind.fields],
            "itemsize": ffi.sizeof(kind),
        }
    if kind.kind == "array":
        return {"array": [_as_dtype(ffi, kind.item), kind.length]}
    return f"<{'i' if kind.cname.startswith('int') else 'u'}{ffi.sizeof(kind)}"


def describe_tables() -> None:
    """Write tables.json for collect/sampler/layout.py, so that no offset is copied by hand."""
    header, ffi = (SAMPLER / "tables.h").read_text(), cffi.FFI()
    ffi.cdef(re.sub(r"(?m)^#.*", "", header))
    constants = ffi.dlopen(None)
    description = {
        "magic": re.findall(r'#define TABLES_MAGIC "(.*)"', header)[0],
        "constants": {name: getattr(constants, name) for name in dir(constants)},
        "structs": {n: _as_dtype(ffi, ffi.typeof(f"struct {n}")) for n in ffi.list_types()[1]},
        "trampoline": compile_trampoline(),
    }
    LAYOUT.write_text(json.dumps(description))


def sources_in(*folders: str) -> list[Path]:
    """Return the C files of these folders, except the trampoline, which belongs to no library."""
    found = (path for folder in folders for path in (SAMPLER / folder).glob("*.c"))
    return [path for path in found if path != TRAMPOLINE]


def compile_sampler() -> None:
    if MACHINE not in TUNING:
        sys.exit(f"stanch runs on {' and '.join(TUNING)}, not on {MACHINE}")
    describe_tables()
    shared = [*sources_in("hooks", "tables", "peaks", "snapshot", "copy"), SAMPLER / "start.c"]
    preloaded = [*shared, SAMPLER / "preload.c"]
    compile_library(OVERLAY, sources_in("overlay"))
    compile_library(RESUMING, preloaded + sources_in("resuming"))
    compile_library(ATTACH_LIBRARY, shared + sources_in("attach"))
    compile_library(LIBRARY, preloaded)
    FOR_RAY.write_bytes(LIBRARY.read_bytes())


class SamplerHook(BuildHookInterface):  # type: ignore[type-arg]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        compile_sampler()
        build_data["pure_python"] = False
        build_data["tag"] = f"py3-none-manylinux_2_17_{MACHINE}"
        built = (LIBRARY, RESUMING, ATTACH_LIBRARY, OVERLAY, FOR_RAY, LAYOUT)
        build_data["artifacts"] += [path.relative_to(self.root).as_posix() for path in built]


if __name__ == "__main__":
    compile_sampler()
