"""Where training stands, saved whole in one safetensors file."""

import json
from dataclasses import asdict, dataclass, field

from safetensors import safe_open
from torch import Tensor

from dialaug.corpus.storage import Place, fetched, replacing
from dialaug.models.stored import save_tensors


@dataclass
class Standing:
    step: int = 0
    best_step: int = 0
    best_loss: float = float("inf")
    checks_without_gain: int = 0
    history: list[dict[str, float]] = field(default_factory=list)
    """One entry for each check: its step, the mean of each training term, and the validation terms."""


def save(path: Place, standing: Standing, tensors: dict[str, Tensor]) -> None:
    with replacing(path) as draft:
        save_tensors(tensors, draft, {"standing": json.dumps(asdict(standing))})


def restore(path: Place, tensors: dict[str, Tensor]) -> Standing:
    """Fill `tensors` from the checkpoint, if there is one."""
    if not path.exists():
        return Standing()
    with fetched(path) as local, safe_open(local, "pt") as file:
        for name, tensor in tensors.items():
            tensor.copy_(file.get_tensor(name))
        return Standing(**json.loads(file.metadata()["standing"]))
