"""The server's Prometheus metrics. No label takes a value from a request."""

import os
from functools import partial
from pathlib import Path

import numpy as np
from prometheus_client import (
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    ProcessCollector,
    generate_latest,
    values,
)
from prometheus_client.multiprocess import MultiProcessCollector

_SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10)
_SCORES = (0.0001, 0.001, 0.003, 0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.5, 0.7, 0.9)
_OF_PROCESS = ("process_resident_memory_bytes", "process_cpu_seconds_total", "process_open_fds")


class Monitor:
    """Workers keep their figures in the folder `shared`, so that any of them can report for all."""

    def __init__(self, shared: Path | None = None) -> None:
        self._reported = registry = CollectorRegistry()
        self._process = ProcessCollector(registry=registry)
        if shared:
            # The library would read this choice from the environment, but only as it is imported.
            os.environ["PROMETHEUS_MULTIPROC_DIR"] = str(shared)
            values.ValueClass = values.MultiProcessValue()
            MultiProcessCollector(reported := CollectorRegistry())
            self._reported = reported
        counter, histogram = (
            partial(Counter, registry=registry),
            partial(Histogram, registry=registry),
        )
        summed, highest = (
            partial(Gauge, registry=registry, multiprocess_mode=mode)
            for mode in ("livesum", "livemax")
        )
        self._of_process = {
            name: Gauge(name, "Of each worker.", registry=None, multiprocess_mode="liveall")
            for name in (_OF_PROCESS if shared else ())
        }

        self.requests = counter("gmtctr_requests", "Answers.", ["route", "status"])
        self.seconds = histogram(
            "gmtctr_request_seconds", "Time to answer.", ["route"], buckets=_SECONDS
        )
        self.queued = summed("gmtctr_queued_requests", "Requests under way.")
        self.events = counter("gmtctr_events", "Events acknowledged.", ["result"])
        self.reloads = counter("gmtctr_reloads", "Reloads, counted by each worker.", ["result"])
        for result in ("done", "refused"):  # so that Prometheus sees the first as an increase
            self.reloads.labels(result)
        self.workers = summed("gmtctr_workers", "Workers that answer.")

        self.scored = counter("gmtctr_scored_rows", "Rows scored or ranked.")
        self._scores = histogram("gmtctr_score", "One score of each answer.", buckets=_SCORES)
        self._random = np.random.default_rng()
        unknown = counter("gmtctr_unknown_rows", "Scored rows with an unknown ID.", ["kind"])
        self.unknown = {kind: unknown.labels(kind) for kind in ("user", "item")}

        self.store_down = highest("gmtctr_store_down", "1 while events cannot be stored.")
        self.lag = highest("gmtctr_store_lag_events", "Stored events that are not yet applied.")
        self.age = highest("gmtctr_newest_event_age_seconds", "Since the newest event's time.")

        self.impressions = counter("gmtctr_live_impressions", "Events joined to an earlier score.")
        self.expected = counter("gmtctr_live_expected_positives", "The sum of their scores.")
        self.positives = counter("gmtctr_live_positives", "Those that are or turned positive.")
        self.loss = counter("gmtctr_live_loss", "The sum of their log losses.")
        self.undone = counter("gmtctr_live_loss_undone", "Of that, what later labels replaced.")

    def note_scores(self, scores: np.ndarray, scored: int) -> None:
        """The `scores` are those returned. One is drawn, as observing all would slow a ranking."""
        self.scored.inc(scored)
        if len(scores) and (score := scores[self._random.integers(len(scores))]) >= 0:  # not NaN
            self._scores.observe(float(score))

    def note_process(self) -> None:
        for family in self._process.collect() if self._of_process else ():
            for sample in family.samples:
                if sample.name in self._of_process:
                    self._of_process[sample.name].set(sample.value)

    def text(self) -> bytes:
        return generate_latest(self._reported)
