"""What grew, as a pprof profile. The field numbers are those of pprof's profile.proto."""

import gzip
from collections.abc import Hashable

from stanch.diagnose.chart_data import ChartData
from stanch.export.protobuf import Field, message
from stanch.report.stderr import plain


def _number_in(table: dict[Hashable, int], key: Hashable, first: int) -> int:
    return table.setdefault(key, len(table) + first)


def profile(chart_data: ChartData) -> bytes:
    strings: dict[Hashable, int] = {"": 0}
    functions: dict[Hashable, int] = {}
    locations: dict[Hashable, int] = {}
    fields: list[Field] = []

    def text(value: str) -> int:
        return _number_in(strings, plain(value), first=0)

    def location(name: str, file: str, line: int) -> int:
        if (name, file) not in functions:
            number = _number_in(functions, (name, file), first=1)
            fields.append((5, message((1, number), (2, text(name)), (4, text(file)))))
        if (name, file, line) not in locations:
            number = _number_in(locations, (name, file, line), first=1)
            source = message((1, functions[name, file]), (2, line))
            fields.append((4, message((1, number), (4, source))))
        return locations[name, file, line]

    for name in ("inuse_space", "growth"):  # pprof shows the last sample type by default.
        fields.append((1, message((1, text(name)), (2, text("bytes")))))
    pools = chart_data.by_pool().items()
    for pool, site in ((pool, site) for pool, own in pools for site in own.grown):
        stack = [location(frame.function, frame.library, 0) for frame in site.native]
        stack += [location(line.function, line.file, line.line) for line in site.stack]
        stack = stack or [location("unknown", "", 0)]
        labels = [("process", site.process), ("library", site.library)]
        labels += [("pool", pool)] if chart_data.pools else []
        sample = message(
            *((1, number) for number in stack),
            *((2, size) for size in (site.live, site.gained)),
            *((3, message((1, text(key)), (2, text(value)))) for key, value in labels if value),
        )
        fields.append((2, sample))
    fields.append((9, int(chart_data.began * 1e9)))
    fields.append((10, int(chart_data.diagnosis.job.seconds * 1e9)))
    fields += [(6, str(string).encode()) for string in strings]
    return gzip.compress(message(*fields))
