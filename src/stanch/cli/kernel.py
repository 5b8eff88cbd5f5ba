"""The doctor behind `%stanch`. It reads magic.py's questions on stdin, and answers on stdout."""

import contextlib
import io
import json
import os
import shlex
import sys
import threading
from html import escape
from pathlib import Path

from stanch.collect.attach.entry import is_under_run, recording_of_run
from stanch.collect.system import proc
from stanch.collect.system.host import LOCAL
from stanch.diagnose.chart_data import ChartData, chart_data_of
from stanch.doctor.attachment import Attachment, target_to_enter
from stanch.errors import StanchError
from stanch.recording.folder import swap_latest_of
from stanch.recording.reader import read_parts
from stanch.report import terminal
from stanch.report.html import html
from stanch.report.stderr import Log, say

Display = dict[str, str]  # The keys are MIME types.
_INVENTORY_SECONDS = 60
_FRAME = (
    '<iframe title="stanch" sandbox="allow-scripts" srcdoc="{}" '
    'style="width: 100%; height: 72em; border: 0; resize: vertical"></iframe>'
)


def _notebook_of(pid: int) -> str:
    """Return a name for the kernel's notebook, which stays the same when the kernel restarts."""
    words = proc.command_line(LOCAL, pid)
    connection = next(
        (word for word in words if word.endswith(".json")),
        os.fsdecode(LOCAL.link(f"/proc/{pid}/cwd")),
    )
    return proc.environment(LOCAL, pid).get("JPY_SESSION_NAME") or connection


def _display(chart_data: ChartData, folder: Path) -> Display:
    text = io.StringIO()
    terminal.show(chart_data.diagnosis, text)
    text.write(f"To see this again: stanch report {shlex.quote(str(folder))}")
    return {"text/plain": text.getvalue(), "text/html": _FRAME.format(escape(html(chart_data)))}


class _KernelServer:
    def __init__(self, pid: int, folder: Path, attachment: Attachment | None) -> None:
        """`attachment` is None if `stanch run` is already recording the kernel."""
        self._folder, self._attachment = folder, attachment
        self._earlier = swap_latest_of(_notebook_of(pid), folder) if attachment else None

    def _last_death(self) -> ChartData | None:
        with contextlib.suppress(StanchError):
            chart_data = chart_data_of(read_parts(self._earlier)) if self._earlier else None
            return chart_data if chart_data and chart_data.diagnosis.death else None
        return None

    def greeting(self) -> list[Display]:
        if self._attachment:
            self._attachment.watch.order_inventory().wait(_INVENTORY_SECONDS)
        text = "stanch is watching this kernel. Run %stanch for the diagnosis."
        if self._last_death():
            text = "The last kernel of this notebook died of memory. Run %stanch to see why."
        return [{"text/plain": text}]

    def report(self) -> list[Display]:
        if self._earlier and (death := self._last_death()):
            shown, self._earlier = _display(death, self._earlier), None
            hint = "That was the last kernel. Run %stanch again for this one."
            return [shown, {"text/plain": hint}]
        if self._attachment:
            self._attachment.watch.order_inventory().wait(_INVENTORY_SECONDS)
        return [_display(chart_data_of(read_parts(self._folder)), self._folder)]

    def serve(self) -> None:
        for line in sys.stdin:
            number, question = line.split()
            try:
                displays = self.greeting() if question == "greeting" else self.report()
            except Exception as error:  # The kernel is waiting, so it must get some answer.
                displays = [{"text/plain": f"stanch has no diagnosis: {error}"}]
            print(json.dumps({"number": int(number), "displays": displays}), flush=True)


def main(pid: int) -> None:
    # ipykernel sets this variable, but the report's text is saved in a notebook.
    os.environ.pop("FORCE_COLOR", None)
    if is_under_run(pid) and (folder := recording_of_run(pid)):
        _KernelServer(pid, Path(folder), None).serve()
        return
    limit = os.environ.get("MEM_LIMIT", "")  # JupyterHub sets this variable.
    size = int(limit) if limit.isdecimal() else None
    attachment = Attachment(target_to_enter(pid, say), None, size, None, Log().say)
    if attachment.folder is None:
        raise StanchError("%stanch needs a folder for its recording; set XDG_STATE_HOME")
    threading.Thread(
        target=_KernelServer(pid, attachment.folder, attachment).serve, daemon=True
    ).start()
    attachment.run(None, greets=False)


if __name__ == "__main__":
    try:
        main(int(sys.argv[1]))
    except StanchError as error:
        say(str(error))
    os._exit(0)  # A normal exit could hang on the thread that reads stdin.
