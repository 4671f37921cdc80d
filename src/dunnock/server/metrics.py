"""Prometheus metrics."""

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

LATENCY_BUCKETS = (0.0002, 0.001, 0.005, 0.02, 0.1, 0.5, 2, 10, 60)
BATCH_SIZE_BUCKETS = (1, 4, 16, 64, 256, 1024)


class Metrics:
    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self.request_seconds = Histogram(
            "dunnock_request_seconds",
            "Latency of prediction requests. Status 499 means that the client disconnected.",
            ["model", "status"],
            buckets=LATENCY_BUCKETS,
            registry=registry,
        )
        self.text_count = Counter(
            "dunnock_texts", "Texts passed to a model.", ["model"], registry=registry
        )
        self.batch_sizes = Histogram(
            "dunnock_batch_texts",
            "Texts per dynamic batch.",
            ["model"],
            buckets=BATCH_SIZE_BUCKETS,
            registry=registry,
        )
        self.requests_in_progress = Gauge(
            "dunnock_requests_in_progress",
            "Requests that are queued or running.",
            registry=registry,
        )
