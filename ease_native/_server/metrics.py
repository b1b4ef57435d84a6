"""What Prometheus reads."""

from collections.abc import Iterator
from datetime import datetime
from functools import cache
from pathlib import Path

from prometheus_client import CollectorRegistry, Counter, Histogram, Metric, generate_latest
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.multiprocess import MultiProcessCollector
from prometheus_client.registry import Collector

from ease_native._server.answers import ServedModel

BUCKETS = (0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 1.0)


class Metrics:
    """Counts requests. Several workers keep their counts in files in `folder`, to be summed."""

    def __init__(self, folder: Path | None) -> None:
        own = CollectorRegistry()
        seconds = Histogram(
            "ease_native_request_seconds",
            "The time from reading a query to having its answer.",
            ["path", "status"],
            buckets=BUCKETS,
            registry=own,
        )
        self.seconds = cache(seconds.labels)
        self.fallbacks = Counter(
            "ease_native_fallbacks", "Answers that were the popular items.", registry=own
        )
        self.unknown_ids = Counter(
            "ease_native_unknown_ids", "Ids that the model did not know.", ["field"], registry=own
        )
        self._counts = own if folder is None else MultiProcessCollector(None, str(folder))  # type: ignore[no-untyped-call]

    def page(self, served: ServedModel, refused: bool) -> bytes:
        return generate_latest(self._counts) + generate_latest(_ModelGauges(served, refused))


class _ModelGauges(Collector):
    def __init__(self, served: ServedModel, refused: bool) -> None:
        self._served, self._refused = served, refused

    def collect(self) -> Iterator[Metric]:
        model, updated = self._served.model, self._served.updated
        n_users = 0 if model.users_ is None else len(model.users_)
        yield GaugeMetricFamily("ease_native_model_items", "The model's items.", len(model.items_))
        yield GaugeMetricFamily("ease_native_model_users", "The model's users.", n_users)
        yield GaugeMetricFamily(
            "ease_native_replacement_refused",
            "1 while the file holds no model that can serve.",
            int(self._refused),
        )
        if updated:
            yield GaugeMetricFamily(
                "ease_native_model_updated_timestamp_seconds",
                "When the model was fitted or last changed.",
                datetime.fromisoformat(updated).timestamp(),
            )
