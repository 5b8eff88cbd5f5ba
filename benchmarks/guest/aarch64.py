"""Does the aarch64 wheel work? Runs a part of the tests on it, in an emulated Graviton 2.

The guest has Debian's arm64 kernel and Python, so /proc, seccomp and namespaces are the real ones.
It boots once with 4 KB pages and once with 16 KB. Needs Debian 12 with `qemu-system-arm` and
`cpio`, and Python 3.11. The guest's packages are unpacked into .tools/aarch64, not installed.
"""

import argparse
import compileall
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import machine

REPOSITORY = machine.HERE.parents[1]
TOOLS = REPOSITORY / ".tools" / "aarch64"
ROOT = TOOLS / "root"
# Before Linux 6.6, a trial's overlay is incomplete on tmpfs, which is all that the guest has.
KERNELS = {"4k": "linux-image-6.12-arm64", "16k": "linux-image-6.12-arm64-16k"}
PACKAGES = ["python3", "libstdc++6", "bash", "dash", "coreutils", "util-linux", "mount"]
PATIENCE_SECONDS = 3600
LOOPBACK_UP = "import fcntl, socket, struct; "
LOOPBACK_UP += "fcntl.ioctl(socket.socket(), 0x8914, struct.pack('16sh22x', b'lo', 1))"
# These tests use the sampler, the copy or the overlay, and need no framework or compiler.
TESTS = [
    "live/sampler/test_sampler.py::test_each_kind_of_allocation_is_charged_to_its_line",
    "live/sampler/test_sampler.py::test_children_are_followed",
    "live/sampler/test_recovery.py::test_a_mapping_is_followed_as_it_is_trimmed_split_and_regrown",
    "live/sampler/test_recovery.py::test_sampling_is_fine_again_once_a_full_table_has_emptied",
    "live/sampler/test_placeholders.py",
    "live/sampler/test_weights.py",
    "live/fix/test_overlay.py",
    "live/diagnosis/test_diagnosis.py::test_every_kind_of_holder_is_named_with_the_line_that_keeps",
    "live/diagnosis/test_library_leaks.py::test_the_call_is_told_from_the_lines_that_hold_an_object_for_a_while",
    "live/diagnosis/test_deaths.py::test_a_refusal_is_explained_on_any_python",
    "live/diagnosis/test_deaths.py::test_a_brief_peak_has_its_size_and_line",
    "live/diagnosis/test_deaths.py::test_memory_that_is_never_written_is_no_peak",
    "safety/test_transparency.py::test_snapshots_leave_no_trace_in_the_job",
    "live/unattended/test_heal.py::test_cycles_are_collected_and_the_collector_stays_off",
    "safety/test_isolation.py::test_the_network_can_be_allowed_without_the_files",
]


def apt(program: str, *words: str, folder: Path = TOOLS) -> str:
    """Run an apt program for arm64, with its own lists and as if nothing were installed."""
    settings = ["APT::Architecture=arm64", "APT::Architectures=arm64", "Debug::NoLocking=1"]
    settings += [f"Dir::State::Lists={TOOLS}/lists", "Dir::State::status=/dev/null"]
    command = [program, *(f"-o{each}" for each in [*settings, f"Dir::Cache={TOOLS}/cache"]), *words]
    return subprocess.check_output(["env", "LC_ALL=C", *command], cwd=folder, text=True)


def extract(packages: list[str], target: Path) -> None:
    with tempfile.TemporaryDirectory() as folder:
        apt("apt-get", "download", "-qq", *packages, folder=Path(folder))
        for package in Path(folder).glob("*.deb"):
            subprocess.run(["dpkg", "--extract", package, target], check=True)


def unpack() -> None:
    if (done := TOOLS / "unpacked").exists():
        return
    for name in ("lists/partial", "cache/archives/partial"):
        (TOOLS / name).mkdir(parents=True, exist_ok=True)
    apt("apt-get", "update", "-qq")
    plan = apt("apt-get", "install", "--simulate", "--no-install-recommends", *PACKAGES)
    extract(re.findall(r"^Inst (\S+)", plan, re.MULTILINE), ROOT)
    for name, package in KERNELS.items():
        kernel = re.findall(r"Depends: (\S+)", apt("apt-cache", "depends", package))[0]
        extract([kernel, "busybox-static"], TOOLS / name)
    for name in ("proc", "sys", "dev", "tmp", "root"):
        (ROOT / name).mkdir(exist_ok=True)
    # Compiling in the guest would take longer than the tests.
    compileall.compile_dir(ROOT / "usr/lib/python3.11", quiet=1)
    done.touch()


def install(wheel: Path) -> None:
    site, checkout = ROOT / "usr/local/lib/python3.11/dist-packages", ROOT / "checkout"
    for folder in (site, checkout):
        shutil.rmtree(folder, ignore_errors=True)
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--only-binary=:all:"]
    pip += [f"--platform=manylinux_2_{minor}_aarch64" for minor in (17, 28)]
    testing = ["pytest", "pytest-timeout", "hypothesis"]
    subprocess.run([*pip, "--target", site, wheel, *testing], check=True)
    launcher = (site / "bin/stanch").read_text().partition("\n")[2]
    (ROOT / "usr/bin/stanch").write_text(f"#!/usr/bin/python3\n{launcher}")
    (ROOT / "usr/bin/stanch").chmod(0o755)
    unneeded = shutil.ignore_patterns("recordings", "__pycache__")
    shutil.copytree(REPOSITORY / "tests", checkout / "tests", ignore=unneeded)
    shutil.copy(REPOSITORY / "pyproject.toml", checkout)
    (checkout / ".venv-jobs/bin").mkdir(parents=True)
    (checkout / ".venv-jobs/bin/python").symlink_to("/usr/bin/python3")


def passes(pages: str, tests: list[str], results: Path) -> bool:
    pytest = ["python3", "-m", "pytest", "--verbose", "--color=no", "--tb=short"]
    other_pythons = " or ".join(f"3.{minor}" for minor in range(7, 16) if minor != 11)
    pytest += ["-k", f"not ({other_pythons})", *(f"tests/{test}" for test in tests)]
    (results / "start.sh").write_text(
        "export PATH=/usr/sbin:/usr/bin:/sbin:/bin HOME=/root LANG=C.UTF-8\n"
        "mount -t tmpfs tmp /tmp; cd /checkout\n"
        f"python3 -c {shlex.quote(LOOPBACK_UP)}\n"
        "uname -mr; python3 -c 'import mmap; print(mmap.PAGESIZE, \"bytes a page\")'\n"
        f"{shlex.join(pytest)} && touch /results/passed\n"
        "sync; echo o > /proc/sysrq-trigger; while :; do :; done\n"
    )
    machine.write_initrd(results / "initrd", TOOLS / pages, ["cpio", "--quiet"])
    command = ["qemu-system-aarch64", "-nodefaults", "-no-user-config", "-machine", "virt"]
    command += ["-cpu", "neoverse-n1", "-smp", "1", "-m", "3000"]
    command += ["-nic", "none", "-display", "none", "-serial", "stdio", "-no-reboot"]
    command += ["-kernel", max(TOOLS.glob(f"{pages}/boot/vmlinuz-*"))]
    command += ["-initrd", results / "initrd"]
    command += ["-append", "console=ttyAMA0 quiet panic=-1 mitigations=off cgroups=v2"]
    command += machine.share("host", ROOT, "readonly=on,multidevs=remap")
    command += machine.share("results", results, "multidevs=remap")
    subprocess.run(command, stdin=subprocess.DEVNULL, timeout=PATIENCE_SECONDS, check=True)
    return (results / "passed").exists()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("wheel", type=Path)
    parser.add_argument("tests", nargs="*", default=TESTS, help="as for pytest, from tests/")
    parser.add_argument("--pages", choices=KERNELS, action="append")
    args = parser.parse_intermixed_args()
    if sys.version_info[:2] != (3, 11) or not all(
        map(shutil.which, ["qemu-system-aarch64", "cpio"])
    ):
        sys.exit("This needs Python 3.11, and `apt-get install qemu-system-arm cpio`.")
    unpack()
    install(args.wheel)
    failures = 0
    for pages in args.pages or KERNELS:
        with tempfile.TemporaryDirectory() as folder:
            failures += not passes(pages, args.tests, Path(folder))
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main())
