"""The diagnosis as one self-contained web page."""

import base64
import hashlib
from pathlib import Path

import jinja2
from markupsafe import Markup

from stanch.diagnose.history import History
from stanch.report import sentences
from stanch.report.html.data import chart_of, flame_of
from stanch.report.outline import outline_of
from stanch.report.stderr import plain

_HERE = Path(__file__).parent


def _bundle(*names: str) -> str:
    return "\n".join((_HERE / name).read_text(encoding="utf-8") for name in names)


def _visible(value: object) -> object:
    return plain(value) if type(value) is str else value


def html(history: History) -> str:
    script = _bundle("uplot/uPlot.iife.min.js", "charts.js", "flame.js", "theme.js")
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    templates = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, finalize=_visible, trim_blocks=True
    )
    return templates.from_string(_bundle("page.html")).render(
        diagnosis=history.diagnosis,
        outline=outline_of(history.diagnosis),
        place=sentences.place,
        data={"machines": list(map(chart_of, history.machines)), "flame": flame_of(history.grown)},
        style=Markup(_bundle("uplot/uPlot.min.css", "page.css")),
        script=Markup(script),
        script_digest=digest,
    )
