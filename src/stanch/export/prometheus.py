"""Prometheus gauges, for node_exporter's textfile collector or a port."""

from collections import Counter
from collections.abc import Iterator
from datetime import datetime, timezone

from prometheus_client import CollectorRegistry, generate_latest, start_http_server
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from stanch.diagnose.chart_data import ChartData, label_of
from stanch.diagnose.model import GRAVEST_FIRST, HOST_POOL
from stanch.diagnose.pools import host_forecast
from stanch.report.stderr import plain

_MACHINE_GAUGES = {
    "held_bytes": "Memory that the job holds, with shared pages counted once.",
    "summed_rss_bytes": "The sum of its processes' RSS, which overstates it.",
    "limit_bytes": "The limit that the job would meet.",
    "time_left_seconds": "Time until it meets the limit. Absent if it will not.",
    "last_reading_timestamp_seconds": "When the machine was last read.",
}


_DEVICE_GAUGES = {
    "held_bytes": "Memory that the job holds on a device, at the top of a step.",
    "limit_bytes": "The size of the device, or the job's share of it.",
    "time_left_seconds": "Time until it is full. Absent if it will not be.",
    "leak_bytes_per_second": "The rate of the leaks on it.",
}


def _of_devices(chart_data: ChartData, run: list[str]) -> list[Metric]:
    gauges = [
        GaugeMetricFamily(
            f"stanch_device_{name}", meaning, labels=["program", "run", "host", "pool"]
        )
        for name, meaning in _DEVICE_GAUGES.items()
    ]
    for pool, own in chart_data.by_pool().items():
        for machine in own.machines if pool != HOST_POOL else ():
            forecast = machine.machine.forecast
            values = (forecast.held_bytes, forecast.limit_bytes, forecast.seconds_left)
            for family, value in zip(gauges, (*values, round(machine.leak_rate)), strict=True):
                if value is not None:
                    family.add_metric([*run, plain(machine.machine.name), plain(pool)], value)
    return [*gauges]


class _Gauges(Collector):
    def __init__(self, chart_data: ChartData) -> None:
        self.chart_data = chart_data

    def collect(self) -> Iterator[Metric]:
        chart_data = self.chart_data
        began = datetime.fromtimestamp(chart_data.began, timezone.utc)
        run = [plain(chart_data.diagnosis.job.program), began.isoformat()]

        def gauge(name: str, meaning: str, *labels: str) -> GaugeMetricFamily:
            return GaugeMetricFamily(f"stanch_{name}", meaning, labels=["program", "run", *labels])

        verdicts = gauge("verdict", "1 for the current verdict, else 0.", "verdict")
        for verdict in GRAVEST_FIRST:
            verdicts.add_metric([*run, verdict], verdict == chart_data.diagnosis.verdict)
        gauges = [gauge(name, meaning, "host") for name, meaning in _MACHINE_GAUGES.items()]
        meaning = "The rate of a finding."
        growth = gauge("growth_bytes_per_second", meaning, "host", "verdict", "cause", "holder")
        for machine in chart_data.machines:
            labels = [*run, plain(machine.machine.name)]
            forecast = host_forecast(machine.machine)
            values = (forecast.held_bytes, machine.machine.summed_rss_bytes, forecast.limit_bytes)
            times = (forecast.seconds_left, chart_data.began + machine.times[-1])
            for family, value in zip(gauges, (*values, *times), strict=True):
                if value is not None:
                    family.add_metric(labels, value)
            rates: Counter[tuple[str, ...]] = Counter()
            for finding in machine.findings:
                key = (finding.verdict, finding.cause, plain(label_of(finding)))
                rates[key] += round(finding.bytes_per_second)
            for rate_labels, rate in rates.items():
                growth.add_metric([*labels, *rate_labels], rate)
        yield from (verdicts, *gauges, growth)
        if chart_data.pools:
            yield from _of_devices(chart_data, run)


class PrometheusExport:
    def __init__(self, chart_data: ChartData) -> None:
        self._gauges = _Gauges(chart_data)
        self._registry = CollectorRegistry()
        self._registry.register(self._gauges)

    def serve(self, host: str, port: int) -> int:
        """Serve the gauges and return the port, which the kernel chooses if `port` is 0."""
        return start_http_server(port, host, self._registry)[0].server_port

    def update(self, chart_data: ChartData) -> None:
        self._gauges.chart_data = chart_data

    def text(self) -> bytes:
        return generate_latest(self._registry)
