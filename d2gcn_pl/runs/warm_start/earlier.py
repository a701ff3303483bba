"""The trained network that ``init_from`` stands for."""

from pathlib import Path
from typing import Any

from torch import Tensor

from d2gcn_pl.errors import InputError
from d2gcn_pl.inference.checkpoint import read_checkpoint, stored_settings
from d2gcn_pl.nn import is_direct

Weights = dict[str, Tensor]


def checkpoint_at(path: str) -> Path:
    """A run's folder stands for its best checkpoint."""
    found = Path(path).expanduser()
    return found / "checkpoints" / "best.ckpt" if found.is_dir() else found


def read_earlier(path: Path) -> dict[str, Any]:
    """The checkpoint or, for an ensemble, one of its heaviest member that was trained in epochs."""
    checkpoint = read_checkpoint(path)
    settings, state = stored_settings(checkpoint), checkpoint["state_dict"]
    if not is_direct(settings.stack):
        return checkpoint
    members = [
        (member, part_of(state, f"model.members.{number}."))
        for number, member in enumerate(settings.members)
        if not is_direct(member["stack"])
    ]
    if not members:
        raise InputError(
            f"{path} holds no neural network to start from, as its model.stack, {settings.stack}, "
            f"is made in one go; run {'tune' if settings.members else 'fit'} on the new graph "
            "without --init_from."
        )
    member, weights = max(members, key=lambda each: float(each[1]["weight"]))
    data = dict(checkpoint["datamodule_hyper_parameters"])
    if not weights["means.measured"]:
        data["negatives"] = None
    return checkpoint | {
        "hyper_parameters": member,
        "datamodule_hyper_parameters": data,
        "state_dict": {key: state[key] for key in state if key.startswith("fitted.")} | weights,
    }


def part_of(state: Weights, prefix: str) -> Weights:
    return {key.removeprefix(prefix): each for key, each in state.items() if key.startswith(prefix)}
