"""Copies the settings, curves, figures and reports of finished runs to MLflow.

It reads only the runs' folders. So a job never waits for the server, and a later command can send
what an earlier one could not.
"""

import logging
import math
import os
import re
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from threading import Thread
from typing import Any

import pandas as pd

from gmtctr.errors import InputError
from gmtctr.extras import needs_extra
from gmtctr.reporting.report import build_report
from gmtctr.runs.folder import MANIFEST, Run
from gmtctr.settings import leaves
from gmtctr.storage import fingerprint, scratch_folder

log = logging.getLogger(__name__)

_DEFAULTS = {  # MLflow would report its use to its makers, and retry a request for minutes.
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "5",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
}
_SECONDS = 30  # for one run; MLflow's clients for databases and buckets retry by themselves
_FIGURES = ("valid", "test", "test_without_events", "rows", "parameters", "train_seconds")


class Tracker:
    """With no `uri`, it does nothing."""

    def __init__(self, uri: str | None) -> None:
        self._uri, self._failure = uri, ""
        if not uri:
            return
        if re.search(r"://[^/]*:[^/]*@|^http.*[@?]|password=", uri, re.IGNORECASE):
            raise InputError(
                "tracking= has a password or a token, which others could read. Give it in "
                "MLFLOW_TRACKING_USERNAME and MLFLOW_TRACKING_PASSWORD, or MLFLOW_TRACKING_TOKEN."
            )
        if "://" not in uri and uri.endswith((".db", ".sqlite")):
            self._uri = f"sqlite:///{Path(uri).expanduser().absolute()}"
        elif not re.match(r"[\w+-]+://|databricks|arn:", uri):
            raise InputError("tracking= takes a URL, such as http://HOST:5000, or a file NAME.db.")
        with _our_defaults(), needs_extra("mlflow", "tracking="):
            import mlflow  # noqa: F401

    def log(self, folder: Path, within: Path, page: Path | None = None) -> None:
        """The run in `folder`, if it is finished. After a failure, it waits for `finish`."""
        if self._uri and (folder / MANIFEST).exists():
            name = folder.relative_to(within).as_posix()
            self._try(lambda: self._send_run(Run.skim(folder), name, page))

    def finish(self, folders: Iterable[Path], page: Path | None = None) -> None:
        """Sends each run the `page` that compares it with others, or else its own report."""
        self._failure = ""
        for folder in (place for place in folders if self._uri and (place / MANIFEST).exists()):
            if page or not Run.skim(folder).has_predictions:
                self.log(folder, (page or folder).parent, page)
            else:
                with scratch_folder() as scratch:
                    self.log(folder, folder.parent, build_report(folder, out=scratch).page)
        self._warn()

    def log_trials(self, trials: pd.DataFrame, data: str, out: Path) -> None:
        def send(trial: dict[Any, Any]) -> None:
            figures = {k.replace("_", ".", 1): v for k, v in trial.items() if k.startswith("valid")}
            name = f"{trial['model']}_trial-{trial['trial']}"
            self._send(fingerprint(str(out.absolute()), name), data, name, trial["values"], figures)

        for trial in trials.to_dict("records") if self._uri else ():
            self._try(lambda trial=trial: send(trial))  # type: ignore[misc]
        self._warn()

    def _warn(self) -> None:
        if self._failure:
            log.warning(
                f"Not everything reached tracking={self._uri}: {self._failure}. Nothing is lost. "
                "To send the rest, run the command again; a single job needs resume=true."
            )

    def _try(self, work: Callable[[], None]) -> None:
        def attempt() -> None:
            try:
                work()
            except Exception as error:  # Only its kind is told, as its words may quote a secret.
                cause: BaseException = error
                while cause.__context__:
                    cause = cause.__context__
                self._failure = str(getattr(cause, "error_code", type(cause).__name__))

        if not self._failure:
            with _our_defaults():
                (thread := Thread(target=attempt, name="gmtctr-tracking", daemon=True)).start()
                thread.join(_SECONDS)
            if thread.is_alive():
                self._failure = f"no answer in {_SECONDS} seconds"

    @cached_property
    def _client(self) -> Any:
        from mlflow import MlflowClient

        return MlflowClient(self._uri)

    def _send_run(self, run: Run, name: str, page: Path | None) -> None:
        metrics, settings = run.metrics, dict(leaves(run.written_config))
        settings.pop("data.forgotten", None)
        figures = dict(leaves({key: metrics[key] for key in _FIGURES}))
        given = run.id, metrics["data"], name, settings, figures
        run_id = self._send(*given, metrics["curve"], metrics["train_seconds"])
        for file in map(page.with_suffix, (".html", ".md", ".csv")) if page else ():
            if file.exists():
                self._client.log_artifact(run_id, str(file))

    def _send(
        self,
        key: str,
        data: str,
        name: str,
        settings: Mapping[str, Any],
        figures: Mapping[str, Any],
        curve: Sequence[Mapping[str, Any]] = (),
        seconds: float = 0,
    ) -> str:
        """Returns MLflow's ID for the run with this `key`, which is sent only once."""
        from mlflow.entities import Metric, Param

        client, title = self._client, os.environ.get("MLFLOW_EXPERIMENT_NAME", data)
        found = client.get_experiment_by_name(title)
        experiment = found.experiment_id if found else client.create_experiment(title)
        known = client.search_runs([experiment], f"tags.gmtctr_run = '{key}'")
        now = int(time.time() * 1000)
        start, tags = now - int(seconds * 1000), {"gmtctr_run": key}
        info = (known[0] if known else client.create_run(experiment, start, tags, name)).info
        if info.status != "FINISHED":
            points = [(label, value, 0) for label, value in figures.items()]
            for step, point in enumerate(curve, start=1):
                points += [(f"curve.{label}", value, step) for label, value in point.items()]
            metrics = [
                Metric(_plain(label), value, info.start_time, step)
                for label, value, step in points
                if isinstance(value, int | float) and math.isfinite(value)
            ]
            params = {_plain(label): str(value)[:6000] for label, value in settings.items()}
            client.log_batch(info.run_id, metrics, [Param(*pair) for pair in params.items()])
            client.set_terminated(info.run_id)
        return str(info.run_id)


@contextmanager
def _our_defaults() -> Iterator[None]:
    """The caller's own use of MLflow keeps MLflow's."""
    os.environ.update(added := {k: v for k, v in _DEFAULTS.items() if k not in os.environ})
    try:
        yield
    finally:
        for name in added:
            os.environ.pop(name, None)


def _plain(name: str) -> str:
    """MLflow takes only some characters in a name, and ours may hold a column's."""
    return re.sub(r"[^\w.\- ]", "_", name)[:250]
