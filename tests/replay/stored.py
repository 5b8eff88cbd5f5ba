"""The replay set on disk: one folder for each recording."""

import io
import lzma
import tempfile
from pathlib import Path

import msgspec
from answers import Answer

from stanch.recording.reader import read_parts
from stanch.report.terminal import show

HOME = Path(__file__).parent / "recordings"


def names():
    return sorted(folder.name for folder in HOME.iterdir())


def files_of(name):
    """Return the recording's files by name, decompressed to the bytes that stanch wrote."""
    paths = sorted((HOME / name).glob("*.xz"))
    return {path.stem: lzma.decompress(path.read_bytes()) for path in paths}


def parts_of(name):
    """Read a stored recording. One that was copied while its job ran is read as still live."""
    with tempfile.TemporaryDirectory() as folder:
        for file, content in files_of(name).items():
            Path(folder, file).write_bytes(content)
        parts = read_parts(Path(folder))
    for part in parts:
        part.is_abandoned &= bool(answer_of(name).death)
    return parts


def answer_of(name):
    return msgspec.json.decode((HOME / name / "answer.json").read_bytes(), type=Answer)


def report_file(name):
    return HOME / name / "report.txt"


def rendered(diagnosis):
    page = io.StringIO()
    show(diagnosis, page)
    return page.getvalue()


def store(name, files, answer, report):
    (HOME / name).mkdir(parents=True)
    for file in files:
        (HOME / name / f"{file.name}.xz").write_bytes(lzma.compress(file.read_bytes()))
    text = msgspec.json.format(msgspec.json.encode(answer))
    (HOME / name / "answer.json").write_bytes(text + b"\n")
    report_file(name).write_text(report, encoding="utf-8")
