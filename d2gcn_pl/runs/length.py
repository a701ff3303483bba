"""How many epochs a run may take, if ``trainer.max_epochs`` is not set."""

from pathlib import Path

from d2gcn_pl.defaults import has_scarce_labels
from d2gcn_pl.few_labels import VERY_FEW_LABELS, can_validate, labels_per_class
from d2gcn_pl.graph import Graph
from d2gcn_pl.runs.config import RunConfig
from d2gcn_pl.runs.folder import RunFolder

FEWEST_EPOCHS, FIXED_EPOCHS, MOST_EPOCHS = 150, 500, 2000


def epoch_limit(config: RunConfig, graph: Graph) -> int:
    """A run that ends itself once validation stops improving is given the time to get there.

    An epoch of mini-batches has many steps, so those need no more than the fixed number.
    """
    model, trainer = config.model, config.trainer
    if trainer["max_epochs"] is not None:
        return trainer["max_epochs"]
    is_full_batch = config.data["batch_size"] is None
    if is_full_batch and _settles_early(config, graph) and not _began_longer(config):
        return FEWEST_EPOCHS
    validates = trainer["check_val_every_n_epoch"] == 1 and trainer["limit_val_batches"] != 0
    validates = validates and len(graph.splits["val"]) > 0 and can_validate(graph)
    ends_itself = validates and model.patience is not None and model.monitor != "last"
    has_schedule = model.scheduler != "constant" or config.parsed.get("lr_scheduler")
    return MOST_EPOCHS if ends_itself and is_full_batch and not has_schedule else FIXED_EPOCHS


def _settles_early(config: RunConfig, graph: Graph) -> bool:
    """With very few labels, the consistency loss soon fixes the residual stack's predictions."""
    model = config.model
    is_usual = model.network is None and model.stack in (None, "residual")
    is_usual = is_usual and model.consistency != 0 and model.lr >= type(model).lr
    has_very_few = not can_validate(graph) and labels_per_class(graph) <= VERY_FEW_LABELS
    return is_usual and has_very_few and has_scarce_labels(graph)


def _began_longer(config: RunConfig) -> bool:
    """Whether this goes on with a run that was given the fixed number, as all runs once were."""
    folders = (
        config.trainer["default_root_dir"],
        config.ckpt_path and Path(config.ckpt_path).parent.parent,
    )
    return any(RunFolder(path).epoch_limit == FIXED_EPOCHS for path in folders if path)
