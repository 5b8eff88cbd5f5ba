"""Unpack qemu and a kernel from Debian's packages, and boot a guest that runs a script."""

import argparse
import lzma
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

HERE = Path(__file__).resolve().parent
TOOLS = HERE.parents[1] / ".tools" / "guest"
BOOT = TOOLS / "boot"
PACKAGES = ["qemu-system-x86", "qemu-system-common", "qemu-system-data", "seabios"]
MODULES = ["virtio_pci", "9pnet_virtio", "9p", "overlay"]


def _output(*command: str) -> str:
    return subprocess.check_output(command, text=True, env=os.environ | {"LC_ALL": "C"})


def unpack() -> None:
    done = TOOLS / "unpacked"
    if done.exists():
        return
    plan = _output("apt-get", "install", "--simulate", "--no-install-recommends", *PACKAGES)
    missing = re.findall(r"^Inst (\S+)", plan, re.MULTILINE)
    kernel = re.findall(r"Depends: (\S+)", _output("apt-cache", "depends", "linux-image-amd64"))[0]
    TOOLS.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as folder:
        packages = {*PACKAGES, *missing, kernel, "busybox-static"}
        subprocess.run(["apt-get", "download", "-qq", *packages], cwd=folder, check=True)
        for package in Path(folder).glob("*.deb"):
            subprocess.run(["dpkg", "--extract", package, TOOLS], check=True)
    done.touch()


def _modules(names: list[str], paths: dict[str, Path]) -> dict[str, bytes]:
    """Return kernel modules, each after those that it needs. One with no file is built in."""
    found = {}
    for name in names:
        if path := paths.get(name.replace("-", "_")):
            code = lzma.decompress(path.read_bytes()) if path.suffix == ".xz" else path.read_bytes()
            needs = re.findall(rb"\0depends=([^\0]*)", code)[0].decode().split(",")
            found |= _modules(needs, paths) | {name: code}
    return found


def write_initrd(target: Path, tools: Path, cpio: list[str | Path]) -> None:
    busybox = next(path for path in tools.rglob("bin/busybox"))
    paths = {path.name.split(".")[0].replace("-", "_"): path for path in tools.rglob("*.ko*")}
    with tempfile.TemporaryDirectory() as folder, target.open("wb") as archive:
        shutil.copy(busybox, folder)
        shutil.copy(HERE / "init", folder)
        Path(folder, "modules").mkdir()
        for place, (name, code) in enumerate(_modules(MODULES, paths).items()):
            Path(folder, "modules", f"{place:02}-{name}.ko").write_bytes(code)
        names = "\n".join(str(path.relative_to(folder)) for path in sorted(Path(folder).rglob("*")))
        command = [*cpio, "-o", "-H", "newc"]
        subprocess.run(command, input=names.encode(), cwd=folder, stdout=archive, check=True)


def share(tag: str, path: Path, options: str) -> list[str]:
    escaped = str(path).replace(",", ",,")
    return ["-virtfs", f"local,path={escaped},mount_tag={tag},security_model=none,{options}"]


class Guest(NamedTuple):
    megabytes: int = 1200
    cpu: str = "Nehalem"  # This is the oldest CPU that NumPy runs on, and stanch imports NumPy.
    patience_seconds: int = 900


def boot(cgroups: str, script: str, results: Path, guest: Guest) -> None:
    """Boot the guest, and wait until it has run the script. Its console is saved in `results`."""
    (results / "start.sh").write_text(
        "export PATH=/usr/sbin:/usr/bin:/sbin:/bin HOME=/tmp LANG=C.UTF-8\n"
        f"export PYTHONPYCACHEPREFIX={shlex.quote(str(TOOLS / 'bytecode'))}\n"
        f"{script}\n"
        "sync; echo o > /proc/sysrq-trigger; while :; do :; done\n"
    )
    with tempfile.TemporaryDirectory() as folder:
        initrd = Path(folder, "initrd")
        write_initrd(initrd, TOOLS, [next(TOOLS.rglob("bin/busybox")), "cpio"])
        command = [TOOLS / "usr/bin/qemu-system-x86_64", "-nodefaults", "-no-user-config"]
        command += ["-L", TOOLS / "usr/share/qemu", "-L", TOOLS / "usr/share/seabios"]
        command += ["-accel", "tcg,tb-size=128", "-smp", "1", "-m", str(guest.megabytes)]
        command += ["-cpu", guest.cpu]
        command += ["-nic", "none", "-display", "none", "-serial", "stdio", "-no-reboot"]
        command += ["-kernel", max(BOOT.glob("vmlinuz-*")), "-initrd", initrd]
        command += ["-append", f"console=ttyS0 quiet panic=-1 mitigations=off cgroups={cgroups}"]
        command += share("host", Path("/"), "readonly=on,multidevs=remap")
        command += share("results", results, "multidevs=remap")
        libraries = [TOOLS / part / "x86_64-linux-gnu" for part in ("usr/lib", "lib")]
        env = os.environ | {
            "LD_LIBRARY_PATH": ":".join(map(str, libraries)),
            "QEMU_MODULE_DIR": str(libraries[0] / "qemu"),
        }
        with (results / f"console-{cgroups}.txt").open("w") as console:
            subprocess.run(
                command,
                env=env,
                stdin=subprocess.DEVNULL,
                stdout=console,
                timeout=guest.patience_seconds,
                check=True,
            )


def compile_ahead(stanch: Path, python: str | Path = sys.executable, imports: str = "") -> None:
    """Leave bytecode where the guest looks for it: compiling there takes longer than the jobs."""
    with tempfile.TemporaryDirectory() as folder:
        env = os.environ | {
            "PYTHONPYCACHEPREFIX": str(TOOLS / "bytecode"),
            "PYTHONDONTWRITEBYTECODE": "",
            "XDG_STATE_HOME": folder,
        }
        job = "import inside, multiprocessing.popen_fork, time; time.sleep(4)\n" + imports
        command = [stanch, "run", "--out", Path(folder, "recording"), python, "-c", job]
        subprocess.run(command, cwd=HERE, env=env, stderr=subprocess.DEVNULL, check=True)


def arguments(description: str, known: Collection[str]) -> argparse.Namespace:
    """Parse the arguments of a script that plays some of the known scenarios in the guest."""
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("names", nargs="*", metavar="SCENARIO", help=", ".join(known))
    parser.add_argument("--stanch", type=Path, required=True, metavar="PATH", help="the command")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="for the recordings and logs")
    args = parser.parse_args()
    if unknown := [name for name in args.names if name not in known]:
        parser.error(f"no scenario {unknown[0]}; choose from {', '.join(known)}")
    if not args.stanch.is_file():
        parser.error(f"no such command: {args.stanch}")
    if args.keep and args.keep.exists() and (args.keep.is_file() or any(args.keep.iterdir())):
        parser.error(f"{args.keep} must be a new or empty folder")
    return args
