"""Bringing stored checkpoints and run configs up to today's format.

Version 2 added the consistency loss. Version 3 added the negatives' means, a full record of the
training nodes, the task and what it has fitted, the resolved settings and named optimiser groups.
It also added the contrastive loss and weight averaging, and brought the consistency loss to
mini-batches.
"""

from collections.abc import Mapping, MutableMapping
from typing import Any

from d2gcn_pl.errors import InputError

FORMAT_KEY = "d2gcn"  # of our part of a Lightning checkpoint
FORMAT_VERSION = 3  # of checkpoints and of run configs

# The defaults of versions 1 and 2 that are automatic now.
_FORMER_DEFAULTS = {"confidence": 4.0, "monitor": "acc", "stack": "residual"}
_FORMER_DEFAULTS |= {"alpha": 0.25, "theta": 0.5, "node_dropout": 0.0, "class_weights": "equal"}


def upgrade_model_settings(
    model: MutableMapping[str, Any], data: Mapping[str, Any], version: int
) -> None:
    """Where a format lacks one of the model's settings, set it as such runs were trained."""
    if version == 1 and model.get("consistency") is None:
        model["consistency"] = 0.0
    if version < 3 and model.get("consistency") and data.get("batch_size") is not None:
        model["consistency"] = 0.0  # which mini-batches passed over


def former_defaults(model: dict[str, Any]) -> dict[str, Any]:
    """Those of a stored run's settings that an earlier release gave to a user who named none."""
    return {name: value for name, value in _FORMER_DEFAULTS.items() if model.get(name) == value}


def version_of(checkpoint: Any, name: object = "The checkpoint") -> int:
    """The checkpoint's format version, if this release can read it."""
    own = checkpoint.get(FORMAT_KEY) if isinstance(checkpoint, dict) else None
    if not isinstance(own, dict):
        raise InputError(f"{name} was not written by d2gcn_pl; give a checkpoint that fit wrote.")
    if own.get("version") not in range(1, FORMAT_VERSION + 1):
        raise InputError(
            f"{name} has format version {own.get('version')}, and this release reads up to "
            f"{FORMAT_VERSION}; upgrade d2gcn_pl."
        )
    return own["version"]


def data_settings(checkpoint: Mapping[str, Any]) -> Mapping[str, Any]:
    return checkpoint.get("datamodule_hyper_parameters", {})


def upgrade_checkpoint(checkpoint: Any, name: object = "The checkpoint") -> dict[str, Any]:
    """Bring a checkpoint to today's format in place, and return our part of it."""
    version, own = version_of(checkpoint, name), checkpoint[FORMAT_KEY]
    model, data = checkpoint["hyper_parameters"], dict(data_settings(checkpoint))
    upgrade_model_settings(model, data, version)
    if version < 3:
        if weights := own["best"]["weights"]:
            own["best"]["weights"] = {f"model.{key}": value for key, value in weights.items()}
        if score := own["best"]["score"]:  # or else the next validation would count as a gain
            own["best"]["highest_score"] = score[0]
        known = own["provenance"]
        own["provenance"] = {key: known[key] for key in ("class_names", "schema")}
        own["provenance"]["records"] = [known | {"data": data}]
        own |= {"task": "classes", "class_shares": None, "custom_optimizer": {}}
        own["resolved"] = dict(model) | {"contrast": 0.0}  # the rest resolves as it did
        if data.get("batch_size") is not None:
            own["resolved"]["consistency"] = 0.0
        own |= {"network_digest": "", "aside": []}
        if checkpoint.get("optimizer_states"):
            _name_optimizer_groups(checkpoint)
    own["version"] = FORMAT_VERSION
    return own


def _name_optimizer_groups(checkpoint: dict[str, Any]) -> None:
    """Versions 1 and 2 had a group for each rate of weight decay, in order of first use."""
    (optimizer,), keys = checkpoint["optimizer_states"], list(checkpoint["state_dict"])
    names = [
        "omega" if key.endswith(".omega") else "layers" if ".convs." in key else "other"
        for key in keys
        if key.startswith("model.")
    ]
    stored = {group["weight_decay"]: group for group in optimizer["param_groups"]}
    sizes = [(decay, len(group["params"])) for decay, group in stored.items()]
    for layer_decay in stored:  # which was not recorded, but only one choice gives these groups
        decays = {"omega": 0.0, "layers": layer_decay}
        decays["other"] = checkpoint["hyper_parameters"]["weight_decay"]
        rates = [decays[name] for name in names]
        if sizes == [(rate, rates.count(rate)) for rate in dict.fromkeys(rates)]:
            break
    else:
        return  # a subclass made its own optimiser, and will make the same again
    numbers = {decay: iter(group["params"]) for decay, group in stored.items()}
    groups = {name: stored[decays[name]] | {"name": name, "params": []} for name in names}
    for name in names:
        groups[name]["params"].append(next(numbers[decays[name]]))
    optimizer["param_groups"] = list(groups.values())
    for scheduler in checkpoint.get("lr_schedulers", []):
        for key in scheduler.keys() & {"base_lrs", "_last_lr", "lr_lambdas"}:
            scheduler[key] = scheduler[key][:1] * len(groups)
