"""Every use of another library's private or undocumented API.

tests/test_private.py fails if one of them changes, and pyproject.toml has upper bounds on these
libraries' versions.
"""

import sys
import typing
from typing import Any

import torch
from torch import Tensor


def dump_checkpoint(trainer: Any) -> dict[str, Any]:
    """What ``Trainer.save_checkpoint`` would write. Lightning has no way to get it unwritten."""
    return trainer._checkpoint_connector.dump_checkpoint(weights_only=False)


def spawns_processes(trainer: Any) -> bool:
    """Whether the strategy starts its ranks through ``multiprocessing``."""
    return bool(getattr(trainer.strategy.launcher, "_start_method", None))


def steps_done_in_epoch(trainer: Any) -> int:
    """How many steps of the current epoch have started, also those before a resume."""
    return trainer.fit_loop.epoch_loop.batch_progress.current.ready


def epochs_started(trainer: Any) -> int:
    """How many epochs have started, also those before a resume."""
    return trainer.fit_loop.epoch_progress.current.ready


def uncount_resumed_epoch(trainer: Any) -> None:
    """After a resume at an epoch's end with ``max_steps``, Lightning counts that epoch twice."""
    if trainer.fit_loop.restarted_on_epoch_end:
        progress = trainer.fit_loop.epoch_progress
        progress.current.processed -= 1
        progress.total.processed -= 1


def boosted_trees(model: Any) -> tuple[Any, list[list[Any]]]:
    """A fitted ``HistGradientBoosting`` model's starting outputs, and each round's trees' nodes."""
    rounds = [[tree.nodes for tree in grown] for grown in model._predictors]
    return model._baseline_prediction.ravel(), rounds


def require_in_program(holds: Tensor, message: str) -> None:
    """An assertion on a tensor's value that ``torch.export`` keeps, with its message."""
    torch._assert_async(holds, message)


def option_names(parser: Any) -> list[str]:
    """The dotted name of each of an argparse parser's options."""
    return [action.dest for action in parser._actions]


def repair_pyg_layers() -> None:
    """PyG 2.8 cannot build a layer on Python 3.15, as it omits an argument that is required now."""
    if sys.version_info >= (3, 15):
        from torch_geometric import inspector

        def eval_type(hint: Any, names: dict[str, Any]) -> Any:
            hint = typing.ForwardRef(hint) if isinstance(hint, str) else hint
            return typing._eval_type(hint, names, None, ())  # type: ignore[attr-defined]

        inspector.eval_type = eval_type
