"""A daemon's figures over HTTP, for Prometheus. It needs the `metrics` extra."""

import re
import socket
import threading
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import Future, wait
from contextlib import suppress
from socketserver import ThreadingTCPServer
from typing import Any

from prometheus_client import CollectorRegistry, MetricsHandler, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, InfoMetricFamily, Metric
from prometheus_client.registry import Collector

import skiff
from skiff.daemon.server import Daemon, Refusal
from skiff.daemon.workspace import REPORT_TIMEOUT, Cause, Workspace

MAX_SCRAPERS = 32
SCRAPER_TIMEOUT = 10.0

# Each is the sum of a counter of the workers' listeners.
TRAFFIC = [
    ("skiff_received_bytes", "link_bytes_received", "Bytes that workers have received in frames"),
    ("skiff_sent_bytes", "link_bytes_sent", "Bytes that workers have sent in frames"),
    ("skiff_requests_served", "served", "Requests that workers have carried out"),
    ("skiff_requests_refused", "refused", "Requests that workers have answered with an error"),
]


def _labelled(
    family: GaugeMetricFamily | CounterMetricFamily,
    values: Mapping[Any, int],
    labels: Iterable[str],
) -> Metric:
    for label in labels:
        family.add_metric([str(label)], values.get(label, 0))
    return family


def _state(workspace: Workspace) -> str:
    if workspace.name is None:
        return "spare" if workspace.ready else "starting"
    return "serving" if workspace.clients else "kept"


def _memory(workspaces: list[Workspace]) -> Iterator[Metric]:
    allocated, resident = Counter[str](), Counter[str]()
    for each in workspaces:
        allocated[each.public_name] += each.allocated
        resident[each.public_name] += each.resident or 0
    for name, meaning, values in [
        ("skiff_allocated_bytes", "What counts against the memory quota", allocated),
        ("skiff_resident_bytes", "The host memory of the workers", resident),
    ]:
        yield _labelled(GaugeMetricFamily(name, meaning, labels=["workspace"]), values, values)


class DaemonCollector(Collector):
    """Runs on a scraper's thread, which waits for the workers so that the daemon need not."""

    def __init__(self, daemon: Daemon) -> None:
        self._daemon = daemon

    def collect(self) -> list[Metric]:
        _, late = wait(self._daemon.loop.call(self._ask_for_reports), REPORT_TIMEOUT)
        return self._daemon.loop.call(lambda: [*self._metrics(len(late))])

    def _ask_for_reports(self) -> list[Future[int]]:
        return [each.ask_for_report() for each in self._daemon.running() if each.name]

    def _metrics(self, late: int) -> Iterator[Metric]:
        daemon, totals, running = self._daemon, self._daemon.totals, self._daemon.running()
        yield InfoMetricFamily("skiff_build", "Skiff's version", {"version": skiff.__version__})
        for name, meaning, value in [
            ("skiff_clients", "Clients connected", sum(len(each.clients) for each in running)),
            ("skiff_max_clients", "The quota of clients", daemon.limits.max_clients),
            ("skiff_memory_quota_bytes", "For each workspace; 0 is none", daemon.memory_quota),
            ("skiff_unresponsive_workers", "Workers that did not answer this scrape", late),
        ]:
            yield GaugeMetricFamily(name, meaning, value)
        yield CounterMetricFamily("skiff_clients_admitted", "Clients admitted", totals.clients)
        yield _labelled(
            CounterMetricFamily("skiff_refusals", "Connections refused", labels=["reason"]),
            {**totals.refusals, "handshake": daemon.failed_handshakes},
            ["handshake", *(each for each in Refusal if each != Refusal.SHUTDOWN)],
        )
        yield _labelled(
            GaugeMetricFamily("skiff_workers", "Worker processes", labels=["state"]),
            Counter(map(_state, running)),
            ["starting", "spare", "serving", "kept"],
        )
        yield _labelled(
            CounterMetricFamily("skiff_worker_ends", "Workers that have ended", labels=["cause"]),
            totals.ends,
            [each for each in Cause if each != Cause.SHUTDOWN],
        )
        yield from _memory([each for each in running if each.name])
        counters = daemon.traffic()
        for name, key, meaning in TRAFFIC:
            yield CounterMetricFamily(name, meaning, counters[key])


class _Handler(MetricsHandler):
    timeout = SCRAPER_TIMEOUT

    def handle(self) -> None:
        with suppress(OSError):  # the scraper has gone
            super().handle()


class MetricsServer(ThreadingTCPServer):
    """Unlike prometheus-client's own, it limits the threads and descriptors that scrapers hold."""

    allow_reuse_address = True
    daemon_threads = True
    request_queue_size = socket.SOMAXCONN

    def __init__(self, address: str) -> None:
        """Only binds, so that a bad address is found before a worker is started."""
        parts = re.fullmatch(r"(?:\[(.+)]|([^][:]+)):([0-9]{1,5})", address)
        if not parts or int(parts[3]) > 65535:
            raise ValueError("that is not an address; give HOST:PORT, or [HOST]:PORT for IPv6")
        found = socket.getaddrinfo(parts[1] or parts[2], parts[3], type=socket.SOCK_STREAM)
        self.address_family, _, _, _, where = found[0]
        self._slots = threading.Semaphore(MAX_SCRAPERS)
        super().__init__(where, _Handler)  # type: ignore[arg-type]

    @property
    def url(self) -> str:
        host, port, *_ = self.socket.getsockname()
        return f"http://{f'[{host}]' if ':' in host else host}:{port}/metrics"

    def start(self, daemon: Daemon) -> None:
        """Serves until the process ends."""
        daemon.counts_traffic = True
        registry = CollectorRegistry()
        registry.register(DaemonCollector(daemon))
        ProcessCollector(registry=registry)
        self.RequestHandlerClass = _Handler.factory(registry)
        # Without an interval to poll at, an idle daemon sleeps.
        threading.Thread(target=self.serve_forever, args=(None,), daemon=True).start()

    def verify_request(self, request: Any, client_address: Any) -> bool:
        return self._slots.acquire(blocking=False)

    def process_request(self, request: Any, client_address: Any) -> None:
        try:
            super().process_request(request, client_address)
        except RuntimeError:  # out of threads
            self._slots.release()
            self.shutdown_request(request)

    def process_request_thread(self, request: Any, client_address: Any) -> None:
        try:
            super().process_request_thread(request, client_address)
        finally:
            self._slots.release()
