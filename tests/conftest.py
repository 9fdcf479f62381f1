import os
import socket

import pytest
import torch
from hypothesis import settings

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("quick")
torch.set_num_threads(1)
for name in ("RAY_ADDRESS", "MLFLOW_EXPERIMENT_NAME"):
    os.environ.pop(name, None)

# Set before any Ray starts, so that its workers have them too: no test can reach AWS or the model hub.
with socket.create_server(("127.0.0.1", 0)) as _spare:
    _port = _spare.getsockname()[1]
for name in [name for name in os.environ if name.startswith("AWS_")]:
    del os.environ[name]
os.environ |= {
    "AWS_ENDPOINT_URL_S3": f"http://127.0.0.1:{_port}",
    "AWS_ACCESS_KEY_ID": "test-key-id",
    "AWS_SECRET_ACCESS_KEY": "test-secret-key",
    "AWS_DEFAULT_REGION": "us-east-1",
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_CONFIG_FILE": os.devnull,
    "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
    "HF_HUB_OFFLINE": "1",
}


@pytest.fixture(scope="session", autouse=True)
def mlflow_store(tmp_path_factory):
    """One store for all tests, since making one takes seconds."""
    os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
    uri = os.environ["MLFLOW_TRACKING_URI"] = f"sqlite:///{tmp_path_factory.mktemp('mlflow') / 'mlflow.db'}"
    return uri
