"""The server's Prometheus metrics. No label takes a value from a request."""

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

_SECONDS = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10)


class Monitor:
    def __init__(self) -> None:
        self.registry = own = CollectorRegistry()
        ProcessCollector(registry=own)
        self.requests = Counter("gmtctr_requests", "Answers.", ["route", "status"], registry=own)
        self.seconds = Histogram(
            "gmtctr_request_seconds", "Time to answer.", ["route"], registry=own, buckets=_SECONDS
        )
        self.queued = Gauge("gmtctr_queued_requests", "Requests under way.", registry=own)
        self.scored = Counter("gmtctr_scored_rows", "Rows scored or ranked.", registry=own)
        self.events = Counter("gmtctr_events", "Events acknowledged.", ["result"], registry=own)
