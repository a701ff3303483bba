"""How many epochs a run may take, if ``trainer.max_epochs`` is not set."""

from pathlib import Path

from d2gcn_pl.defaults import has_scarce_labels
from d2gcn_pl.few_labels import can_validate, labels_per_class
from d2gcn_pl.graph import Graph
from d2gcn_pl.runs.config import RunConfig
from d2gcn_pl.runs.folder import RunFolder

FEWEST_EPOCHS, FIXED_EPOCHS, MOST_EPOCHS = 150, 500, 2000
_VERY_FEW_LABELS = 10  # a class


def epoch_limit(config: RunConfig, graph: Graph) -> int:
    """A run that ends itself once validation stops improving is given the time to get there.

    An epoch of mini-batches has many steps, so those need no more than the fixed number.
    """
    model, trainer = config.model, config.trainer
    if trainer["max_epochs"] is not None:
        return trainer["max_epochs"]
    is_full_batch = config.data["batch_size"] is None
    if is_full_batch and _settles_early(config, graph) and not _began_otherwise(config):
        return FEWEST_EPOCHS
    validates = trainer["check_val_every_n_epoch"] == 1 and trainer["limit_val_batches"] != 0
    validates = validates and len(graph.splits["val"]) > 0 and can_validate(graph)
    ends_itself = validates and model.patience is not None and model.monitor != "last"
    has_schedule = model.scheduler != "constant" or config.parsed.get("lr_scheduler")
    return MOST_EPOCHS if ends_itself and is_full_batch and not has_schedule else FIXED_EPOCHS


def _settles_early(config: RunConfig, graph: Graph) -> bool:
    """With very few labels, the consistency loss soon fixes the residual stack's predictions."""
    if can_validate(graph) or labels_per_class(graph) > _VERY_FEW_LABELS:
        return False
    model = config.model.sized_for(graph)
    is_usual = model.stack == "residual" and model.consistency != 0 and config.init_from is None
    is_as_fast = model.optimizer != "sgd" and model.lr >= type(model).lr
    is_as_fast = is_as_fast and not config.parsed.get("optimizer")
    return is_usual and is_as_fast and has_scarce_labels(graph)


def _began_otherwise(config: RunConfig) -> bool:
    """Whether this repeats or goes on with a run that was not given the fewest epochs."""
    root = config.trainer["default_root_dir"]
    if config.ckpt_path:
        root = Path(config.ckpt_path).parent.parent
    elif not root or not RunFolder(root).is_used:
        return False
    return RunFolder(root).read_max_epochs() != FEWEST_EPOCHS
