"""Adds a recording to the replay set, or accepts changed reports. See docs/replay.md."""

import argparse
import re
import sys
from pathlib import Path

import msgspec
import stored
from answers import Answer, mistakes

from stanch.diagnose.machines import diagnose_job
from stanch.errors import StanchError
from stanch.recording.reader import files_in, read_parts


def add(folder, name, **known):
    """Store a recording, with its right answer and today's report."""
    if not re.fullmatch(r"\w[\w.-]*", name):
        raise StanchError(f"{name!r} is no name for a recording; write it like slow_leak")
    if (stored.HOME / name).exists():
        raise StanchError(f"the set already has {name}; choose another name")
    answer = msgspec.convert({key: v for key, v in known.items() if v is not None}, Answer)
    diagnosis = diagnose_job(read_parts(folder))
    stored.store(name, files_in(folder), answer, stored.rendered(diagnosis))
    wrong = ", ".join(mistakes(answer, diagnosis)) or "nothing"
    print(f"Added {stored.HOME / name}. Today's diagnosis gets wrong: {wrong}.")


def accept():
    """Write every stored report anew. The answers stay as they are."""
    for name in stored.names():
        report, file = (
            stored.rendered(diagnose_job(stored.parts_of(name))),
            stored.report_file(name),
        )
        if report != file.read_text(encoding="utf-8"):
            file.write_text(report, encoding="utf-8")
            print(f"Changed {file}")


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(required=True)
    commands.add_parser("accept", help=accept.__doc__).set_defaults(command=accept)
    adding = commands.add_parser("add", help=add.__doc__)
    adding.set_defaults(command=add)
    adding.add_argument("folder", type=Path, help="the recording")
    adding.add_argument("name", help="its name in the set")
    adding.add_argument("--source", required=True, help="the program, or the bug report")
    adding.add_argument("--verdicts", nargs="+", required=True, help="any of these is right")
    for words in ("--causes", "--holders", "--lines", "--culprits", "--notes"):
        adding.add_argument(words, nargs="+")
    adding.add_argument("--process", choices=("main", "child"))
    for word in ("--death", "--reason", "--pool"):
        adding.add_argument(word)
    for number in ("--mb-per-min", "--bound-mb", "--seconds-left", "--peak-mb"):
        adding.add_argument(number, type=float)
    adding.add_argument("--fits", action=argparse.BooleanOptionalAction)
    return vars(parser.parse_args())


if __name__ == "__main__":
    arguments = parse_arguments()
    try:
        arguments.pop("command")(**arguments)
    except (StanchError, msgspec.ValidationError) as error:
        sys.exit(f"error: {error}")
