"""How many epochs a run may take, if ``trainer.max_epochs`` is not set."""

from d2gcn_pl.few_labels import can_validate
from d2gcn_pl.graph import Graph
from d2gcn_pl.runs.config import RunConfig

FIXED_EPOCHS, MOST_EPOCHS = 500, 2000


def epoch_limit(config: RunConfig, graph: Graph) -> int:
    """A run that ends itself once validation stops improving is given the time to get there.

    An epoch of mini-batches has many steps, so those need no more than the fixed number.
    """
    model, trainer = config.model, config.trainer
    if trainer["max_epochs"] is not None:
        return trainer["max_epochs"]
    validates = trainer["check_val_every_n_epoch"] == 1 and trainer["limit_val_batches"] != 0
    validates = validates and len(graph.splits["val"]) > 0 and can_validate(graph)
    ends_itself = validates and model.patience is not None and model.monitor != "last"
    has_schedule = model.scheduler != "constant" or config.parsed.get("lr_scheduler")
    is_full_batch = config.data["batch_size"] is None
    return MOST_EPOCHS if ends_itself and is_full_batch and not has_schedule else FIXED_EPOCHS
