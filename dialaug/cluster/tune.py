"""Search a space with Ray Tune's random or grid search, stopping poor trials with ASHA."""

import contextlib
import io
import math
import os
import warnings
from collections.abc import Callable, Iterator, Mapping
from typing import Any
from unittest.mock import patch

from dialaug.cluster.session import Cluster, quiet
from dialaug.corpus.storage import scratch
from dialaug.errors import DialaugError
from dialaug.settings import Span

_ENVIRONMENT = {
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",  # or Ctrl-C would end the search as if it were done
    "RAY_CHDIR_TO_TRIAL_DIR": "0",
}


def search(
    losses: Callable[[dict[str, Any]], Iterator[float]],
    domains: Mapping[str, list[Any] | Span],
    first: dict[str, Any],
    trials: int | None,
    rungs: int,
    seed: int,
    cluster: Cluster,
    on_end: Callable[[dict[str, Any], str | None], None],
) -> None:
    """Try `first`, then draw until there are `trials`, or with None try every combination.

    `losses` runs in a worker and yields once for each rung. `on_end` runs here, with a trial's
    settings and its error, if any. Tune's own state is not kept: the same seed draws the same trials.
    """
    from ray import tune
    from ray.tune.schedulers import ASHAScheduler
    from ray.tune.search.basic_variant import BasicVariantGenerator

    def trial(config: dict[str, Any]) -> None:
        try:
            for loss in losses(config):
                tune.report({"loss": loss})
        except Exception as error:  # it would fail again, so Tune is to retry only a trial whose worker died
            cause = str(error) if isinstance(error, DialaugError) else f"{type(error).__name__}: {error}"
            tune.report({"loss": math.nan, "error": cause})

    def drawn(domain: list[Any] | Span) -> Any:
        if not isinstance(domain, Span):
            return tune.choice(domain) if trials else tune.grid_search(domain)
        if isinstance(domain.low, int):
            return (tune.lograndint if domain.log else tune.randint)(domain.low, int(domain.high) + 1)
        return (tune.loguniform if domain.log else tune.uniform)(domain.low, domain.high)

    class Listener(tune.Callback):
        def __init__(self, on_end: Callable[[dict[str, Any], str | None], None]) -> None:
            self._on_end = on_end

        def __getstate__(self) -> dict[str, Any]:
            return {}  # Tune pickles its callbacks, for a restore that is never asked of it

        def on_trial_complete(self, iteration: int, trials: Any, trial: Any, **_: Any) -> None:
            self._on_end(trial.config, trial.last_result.get("error"))

        def on_trial_error(self, iteration: int, trials: Any, trial: Any, **_: Any) -> None:
            self._on_end(trial.config, "it lost its worker twice. If memory ran out, resume with fewer --workers.")

    searcher = BasicVariantGenerator([first], max_concurrent=cluster.workers, random_state=seed % 2**32)
    settings = tune.TuneConfig(
        metric="loss",
        mode="min",
        search_alg=searcher,
        scheduler=ASHAScheduler(max_t=rungs, grace_period=1, reduction_factor=2),
        num_samples=trials or 2,  # `first` counts as one sample, and a whole grid as another
        reuse_actors=True,
        trial_dirname_creator=lambda trial: trial.trial_id,
    )
    with (
        scratch() as storage,
        patch.dict(os.environ, _ENVIRONMENT),
        quiet("ray.tune", "ray.train", "ray.air"),
        warnings.catch_warnings(action="ignore"),
        contextlib.redirect_stdout(io.StringIO()),
    ):
        tune.Tuner(
            tune.with_resources(trial, {"gpu": 1, "cpu": 0} if cluster.gpus else {"cpu": 1}),
            param_space={key: drawn(domain) for key, domain in domains.items()},
            tune_config=settings,
            run_config=tune.RunConfig(
                storage_path=str(storage), verbose=0, callbacks=[Listener(on_end)], failure_config=tune.FailureConfig(1)
            ),
        ).fit()
