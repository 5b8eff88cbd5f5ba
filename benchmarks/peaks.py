"""Compares stanch's peak with memray's high-water mark, on the programs in spiky/.

Each program runs twice, once under each tool. The tools measure different things. memray
counts the bytes asked of the allocator, touched or not, from the program's first line on.
stanch counts the resident anonymous and shared memory of the whole job, with the
interpreter's own. So sizes are compared twice: for the whole peak, and for the top line.
"""

import argparse
import json
import os
import shlex
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path
from typing import NamedTuple

SPIKY = Path(__file__).absolute().parent / "spiky"
MB = 2**20
TOLERANCE = 0.15
LONGEST_RUN_SECONDS = 300
ROW = "{:18}{:>8}{:>8}{:>6}{:>10}{:>8}{:>7}{:>10}{:>8}{:>7}"
# This script runs in the jobs' Python, which is the one that has memray.
READ_CAPTURE = """
import json, sys, memray
records = memray.FileReader(sys.argv[1]).get_high_watermark_allocation_records(merge_threads=True)
json.dump([(record.size, record.stack_trace()) for record in records], sys.stdout)
"""


class Peak(NamedTuple):
    line: int | None = None
    line_bytes: int | None = None
    whole_bytes: int | None = None


def output_of(words: list[str], folder: str) -> str:
    done = subprocess.run(
        words,
        cwd=folder,
        env=os.environ | {"OMP_NUM_THREADS": "1", "XDG_STATE_HOME": folder},
        capture_output=True,
        text=True,
        timeout=LONGEST_RUN_SECONDS,
    )
    if done.returncode:
        sys.exit(f"Exit {done.returncode} from {shlex.join(words)}\n{done.stderr}")
    return done.stdout


def memray_peak(program: Path, python: str, folder: str) -> Peak:
    """Credit each allocation to its innermost frame in the program's own file."""
    output_of([python, "-m", "memray", "run", "--output", "capture", str(program)], folder)
    records = json.loads(output_of([python, "-c", READ_CAPTURE, "capture"], folder))
    lines: Counter[int] = Counter()
    for size, stack in records:
        if own := [line for _, file, line in stack if Path(file).name == program.name]:
            lines[own[0]] += size
    [(line, line_bytes)] = lines.most_common(1)
    return Peak(line, line_bytes, sum(size for size, _ in records))


def stanch_peak(program: Path, python: str, folder: str) -> Peak:
    stanch = [sys.executable, "-m", "stanch"]
    output_of([*stanch, "run", "--out", "recording", "--", python, str(program)], folder)
    peak = json.loads(output_of([*stanch, "report", "recording", "--json"], folder)).get("peak")
    if not peak:
        return Peak()
    if not peak["lines"]:
        return Peak(whole_bytes=peak["held_bytes"])
    top = peak["lines"][0]
    line = top["line"] if Path(top["file"]).name == program.name else None
    return Peak(line, top["bytes"], peak["held_bytes"])


def close(size: int | None, reference: int | None) -> bool:
    return bool(size and reference and abs(size / reference - 1) <= TOLERANCE)


def size_cells(reference: int | None, size: int | None) -> list[str]:
    cells = [f"{each / MB:.0f}" if each else "-" for each in (reference, size)]
    return [*cells, f"{size / reference - 1:+.0%}" if size and reference else "-"]


def row(name: str, memray: Peak, stanch: Peak) -> str:
    return ROW.format(
        name,
        memray.line,
        stanch.line or "-",
        "yes" if memray.line == stanch.line else "no",
        *size_cells(memray.whole_bytes, stanch.whole_bytes),
        *size_cells(memray.line_bytes, stanch.line_bytes),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="programs to run (default: all)")
    parser.add_argument(
        "--python", required=True, type=os.path.abspath, help="the jobs' Python, with memray"
    )
    parser.add_argument("--memray-only", action="store_true", help="do not run stanch")
    args = parser.parse_args()
    programs = {path.stem: path for path in sorted(SPIKY.glob("*.py"))}
    if unknown := set(args.names) - set(programs):
        sys.exit(f"no such program: {', '.join(sorted(unknown))}")

    print(f"{'':18}{'top line':>22}{'whole peak, MB':>25}{'top line, MB':>25}")
    print(ROW.format("program", "memray", "stanch", "same", *["memray", "stanch", "off"] * 2))
    pairs = []
    for name in args.names or programs:
        with tempfile.TemporaryDirectory(prefix="peaks") as folder:
            run = (programs[name], args.python, folder)
            pairs.append((memray_peak(*run), Peak() if args.memray_only else stanch_peak(*run)))
        print(row(name, *pairs[-1]), flush=True)
    if args.memray_only:
        return
    same = sum(m.line == s.line for m, s in pairs)
    whole = sum(close(s.whole_bytes, m.whole_bytes) for m, s in pairs)
    top = sum(close(s.line_bytes, m.line_bytes) for m, s in pairs)
    print(f"same top line: {same} of {len(pairs)}")
    print(f"whole peak within {TOLERANCE:.0%}: {whole} of {len(pairs)}")
    print(f"top line's bytes within {TOLERANCE:.0%}: {top} of {len(pairs)}")


if __name__ == "__main__":
    main()
