"""The settings that a run takes from the model that it starts from."""

from collections.abc import Collection
from pathlib import Path
from typing import Any

from jsonargparse import Namespace

from d2gcn_pl.class_paths import reading_checkpoint
from d2gcn_pl.errors import InputError
from d2gcn_pl.inference.checkpoint import own_graph, stored_settings
from d2gcn_pl.loading.module import DEFAULT_NEGATIVES
from d2gcn_pl.negatives.spec import from_spec
from d2gcn_pl.runs.warm_start.earlier import checkpoint_at, read_earlier
from d2gcn_pl.settings import ARCHITECTURE

# A new Adam's first steps move every weight by the whole learning rate, which undoes much of the
# earlier training. An epoch of mini-batches has enough steps to recover before it is validated.
_FULL_BATCH_WARMUP = 10  # epochs


def inherited(given: Namespace, objects: Collection[str]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The defaults of a run with ``init_from``, and apart from them its network's arguments.

    The parser would import any class that those arguments name. A run that has a checkpoint of its
    own takes all of this from there, so resuming does not need the earlier model.
    """
    path = earlier = checkpoint_at(given.init_from)
    if root := given.trainer.default_root_dir:
        last = Path(root, "checkpoints", "last.ckpt").expanduser()
        path = last if last.exists() else path
    checkpoint = read_earlier(path)
    settings, data = stored_settings(checkpoint), dict(checkpoint["datamodule_hyper_parameters"])
    later = dict.fromkeys(["in_channels", "out_channels", *ARCHITECTURE])  # which need the graph
    model: dict[str, Any] = settings.plain() | later | {"network_args": {}}
    if path is earlier:
        is_full_batch = not (given.data.batch_size or data["batch_size"])
        warms_up = is_full_batch and not given.get("lr_scheduler")
        model["warmup_epochs"] = _FULL_BATCH_WARMUP * warms_up
    if given.model.network or "model.network" in objects:
        del model["network"]
    else:
        with reading_checkpoint([]):
            settings.network_class()
    del data["seed"]
    if given.data.graph is None and "data.graph" not in objects:
        data["graph"] = own_graph(data, "--data.graph")
    if "data.negatives" in objects or not may_import(data["negatives"], given.data.negatives):
        del data["negatives"]
    return {"model": model, "data": data}, settings.network_args


def may_import(stored: dict[str, Any] | None, given: Any) -> bool:
    """Whether the checkpoint's sampler is ours or was named again. If not, give another."""
    path = None if given is None else given.class_path
    if stored is None or path == stored["class_path"]:
        return True
    try:
        with reading_checkpoint([]):
            from_spec(stored)
    except InputError:
        if path == DEFAULT_NEGATIVES["class_path"]:
            raise
        return False
    return True
