"""Renders the diagnosis as one self-contained web page.

`ChartData` enters. The Python modules turn it into plain values for the charts, which the scripts
draw as SVG in the browser. One HTML string leaves, with its data, styles and scripts inside it.
"""

import base64
import hashlib
from pathlib import Path

import jinja2
from markupsafe import Markup

from stanch.diagnose.chart_data import ChartData
from stanch.report import extremes, sentences
from stanch.report.html.flames import flames_of
from stanch.report.html.next_command import next_command
from stanch.report.html.timeline import chart_of
from stanch.report.outline import outline_of
from stanch.report.stderr import plain

_HERE = Path(__file__).parent
_SCRIPTS = ("common.js", "theme.js", "plot.js", "zoom.js", "charts.js", "flame.js")


def _bundle(*names: str) -> str:
    return "\n".join((_HERE / name).read_text(encoding="utf-8") for name in names)


def _visible(value: object) -> object:
    return plain(value) if type(value) is str else value


def html(chart_data: ChartData) -> str:
    diagnosis, script = chart_data.diagnosis, _bundle(*_SCRIPTS)
    outline = outline_of(diagnosis)
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    templates = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, finalize=_visible, trim_blocks=True
    )
    return templates.from_string(_bundle("page.html")).render(
        diagnosis=diagnosis,
        outline=outline,
        command=next_command(diagnosis, outline.sections[0].tone),
        place=sentences.place,
        part_of=extremes.part_of,
        data={
            "machines": [chart_of(*course) for course in chart_data.pool_charts()],
            "flames": flames_of(chart_data),
        },
        style=Markup(_bundle("page.css", "charts.css")),
        script=Markup(script),
        script_digest=digest,
    )
