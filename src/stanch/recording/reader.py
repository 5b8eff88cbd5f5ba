"""Opens a recording: finished, cut short, or still being written."""

from pathlib import Path

from stanch.errors import StanchError
from stanch.recording import frames
from stanch.recording.events import Note, Start
from stanch.recording.recording import Recording


def _file_in(folder: Path) -> Path:
    if folder.is_file():
        return folder
    if not folder.is_dir():
        raise StanchError(f"there is no folder {folder}")
    files = [path for path in folder.iterdir() if path.suffix == frames.SUFFIX]
    if not files:
        raise StanchError(f"{folder} is not a recording: it has no {frames.SUFFIX} file")
    if len(files) > 1:
        raise StanchError(f"{folder} holds {len(files)} recordings; name one of its files")
    return files[0]


def _check_header(path: Path, header: bytes) -> None:
    if not header.startswith(frames.MAGIC[: len(header)]):
        raise StanchError(f"{path} is not a stanch recording")
    if len(header) < frames.HEADER.size:
        raise StanchError(f"{path} holds nothing yet")
    _, version = frames.HEADER.unpack(header)
    if version > frames.FORMAT_VERSION:
        raise StanchError(
            f"{path} has format {version}, and this stanch reads up to format "
            f"{frames.FORMAT_VERSION}; upgrade stanch"
        )


def read_recording(folder: Path) -> Recording:
    try:
        path = _file_in(folder)
        with path.open("rb") as file:
            header = file.read(frames.HEADER.size)
            _check_header(path, header)
            data = header + file.read()
    except OSError as error:
        raise StanchError(f"cannot read {folder}: {error.strerror}") from None

    recording = None
    try:
        for event in frames.decode(data):
            if recording is not None:
                recording.add(event)
            elif isinstance(event, Start):
                recording = Recording(event)
    except frames.DamagedError as damage:
        if recording is not None:
            text = f"The recording is damaged at byte {damage}; the rest was not read."
            recording.add(Note(0, text))
    if recording is None:
        raise StanchError(f"{path} is damaged or cut short before its first event")
    return recording
