import os

import pytest
import torch
from hypothesis import settings

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("quick")
torch.set_num_threads(1)
for name in ("RAY_ADDRESS", "MLFLOW_EXPERIMENT_NAME"):
    os.environ.pop(name, None)


@pytest.fixture(scope="session", autouse=True)
def mlflow_store(tmp_path_factory):
    """One store for all tests, since making one takes seconds."""
    os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
    uri = os.environ["MLFLOW_TRACKING_URI"] = f"sqlite:///{tmp_path_factory.mktemp('mlflow') / 'mlflow.db'}"
    return uri
