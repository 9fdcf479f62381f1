"""Where training stands, saved whole in one safetensors file."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path

from safetensors import safe_open
from safetensors.torch import save_file
from torch import Tensor

from dialaug.corpus.storage import replacing


@dataclass
class Standing:
    step: int = 0
    best_step: int = 0
    best_loss: float = float("inf")
    checks_without_gain: int = 0
    history: list[dict[str, float]] = field(default_factory=list)
    """One entry for each check: its step, the mean of each training term, and the validation terms."""


def save(path: Path, standing: Standing, tensors: dict[str, Tensor]) -> None:
    with replacing(path) as draft:
        save_file(tensors, draft, {"standing": json.dumps(asdict(standing))})


def restore(path: Path, tensors: dict[str, Tensor]) -> Standing:
    """Fill `tensors` from the checkpoint, if there is one."""
    if not path.exists():
        return Standing()
    with safe_open(path, "pt") as file:
        for name, tensor in tensors.items():
            tensor.copy_(file.get_tensor(name))
        return Standing(**json.loads(file.metadata()["standing"]))
