"""Log a run to MLflow. This is the only importer of MLflow.

Everything happens on one background thread, and a store that fails costs a warning, never the run.
"""

import logging
import os
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

EXPERIMENT = "dialaug"
_RUN_TAG = "dialaug.run_id"
_DEFAULT_ENVIRONMENT = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
    "MLFLOW_LOGGING_LEVEL": "ERROR",
    # MLflow's own defaults would wait minutes for a server that is down.
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "1",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "15",
}

History = list[dict[str, float]]


def tracking_uri() -> str:
    return os.environ.get("MLFLOW_TRACKING_URI") or f"sqlite:///{Path('mlflow.db').resolve()}"


def local_store() -> Path | None:
    """The file that the runs go to, unless they go to a server."""
    uri = tracking_uri()
    return Path(uri.removeprefix("sqlite:///")) if uri.startswith("sqlite:///") else None


def figures(values: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, float]]:
    """The numbers in nested results, under flat names such as rejected.repeat."""
    for key, value in values.items():
        if isinstance(value, dict):
            yield from figures(value, f"{prefix}{key}.")
        elif isinstance(value, int | float) and key != "format_version":
            yield f"{prefix}{key}", value


class Tracker:
    """One MLflow run for one `run_id` of ours, however often the job is resumed."""

    def __init__(
        self,
        run_id: str,
        name: str,
        params: dict[str, Any],
        tags: dict[str, str],
        warn: Callable[[str], None],
    ) -> None:
        for variable, value in _DEFAULT_ENVIRONMENT.items():
            os.environ.setdefault(variable, value)
        self._name, self._params, self._warn = name, params, warn
        self._tags = tags | {_RUN_TAG: run_id}
        self._uri = tracking_uri()
        self._client: Any = None
        self._mlflow_id = ""
        self._logged_step = -1
        self._checks_sent = 0
        self._failed = False
        self._thread = ThreadPoolExecutor(1)
        self._thread.submit(self._send, [], {}, "RUNNING")

    def log_history(self, history: History) -> None:
        """Pass the whole history each time; only its new entries are logged."""
        if len(history) > self._checks_sent and not self._failed:
            self._checks_sent = len(history)
            self._thread.submit(self._send, history, {}, None)

    def opened(self) -> str | None:
        """Wait for the store. Returns MLflow's id for the run, unless the store has failed."""
        self._thread.submit(lambda: None).result()
        return None if self._failed else self._mlflow_id

    def close(self, status: str, history: History, metrics: dict[str, float]) -> str | None:
        """Log what is left, even if the store failed before. Returns MLflow's id if all is logged."""
        self._thread.submit(self._send, history, metrics, status)
        self._thread.shutdown()
        return None if self._failed else self._mlflow_id

    def abandon(self, error: BaseException) -> None:
        self.close("KILLED" if isinstance(error, KeyboardInterrupt) else "FAILED", [], {})

    def _send(self, history: History, metrics: dict[str, float], status: str | None) -> None:
        if self._failed and status is None:
            return
        try:
            if not self._mlflow_id:
                self._open()
            self._log(history, metrics)
            if status == "RUNNING":
                self._client.update_run(self._mlflow_id, status)
            elif status:
                self._client.set_terminated(self._mlflow_id, status)
            self._failed = False
        except Exception as error:
            if not self._failed:
                # The error's own text may hold the store's address, password included.
                self._warn(f"MLflow cannot be reached or written ({type(error).__name__}). The run goes on without it.")
            self._failed = True

    def _open(self) -> None:
        from mlflow import MlflowClient
        from mlflow.entities import Param, RunTag

        logging.getLogger("alembic").setLevel(logging.ERROR)
        client = self._client = MlflowClient(self._uri)
        name = os.environ.get("MLFLOW_EXPERIMENT_NAME") or EXPERIMENT
        found = client.get_experiment_by_name(name)
        experiment = found.experiment_id if found else client.create_experiment(name)
        runs = client.search_runs([experiment], f"tags.`{_RUN_TAG}` = '{self._tags[_RUN_TAG]}'")
        run_id = (runs[0] if runs else client.create_run(experiment, tags=self._tags, run_name=self._name)).info.run_id
        params = [Param(key, str(value)) for key, value in self._params.items()]
        client.log_batch(run_id, params=params, tags=[RunTag(*tag) for tag in self._tags.items()])
        self._logged_step = max((metric.step for metric in client.get_metric_history(run_id, "valid_loss")), default=-1)
        self._mlflow_id = run_id

    def _log(self, history: History, metrics: dict[str, float]) -> None:
        from mlflow.entities import Metric

        now = round(time.time() * 1000)
        new = [entry for entry in history if entry["step"] > self._logged_step]
        points = [Metric(key, value, now, int(e["step"])) for e in new for key, value in e.items() if key != "step"]
        points += [Metric(key, value, now, 0) for key, value in metrics.items()]
        if points:
            self._client.log_batch(self._mlflow_id, metrics=points)
        self._logged_step = max([self._logged_step, *(int(entry["step"]) for entry in new)])
