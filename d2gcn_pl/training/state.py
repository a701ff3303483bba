"""What the module keeps in a checkpoint beside its weights and settings."""

from dataclasses import dataclass, field
from typing import Any, Self

from torch import Tensor

from d2gcn_pl.inference.provenance import Provenance
from d2gcn_pl.migrations import FORMAT_VERSION
from d2gcn_pl.training.selection import BestEpoch


@dataclass
class TrainingState:
    """Our part of a checkpoint.

    Attributes:
        task: the task's name.
        provenance: what the model learned on.
        best: the best epoch so far.
        resolved: the settings of the latest fit, with their automatic values.
        class_shares: the state of the consistency loss.
        custom_optimizer: the ``optimizer`` and ``lr_scheduler`` that were given by class path. They
            are only compared, and never built from a checkpoint.
    """

    task: str = "classes"
    provenance: Provenance | None = None
    best: BestEpoch = field(default_factory=BestEpoch)
    resolved: dict[str, Any] | None = None
    class_shares: Tensor | None = None
    custom_optimizer: dict[str, Any] = field(default_factory=dict)

    def dump(self, precision: str) -> dict[str, Any]:
        """Tensors and plain data only."""
        parts = {"provenance": self.provenance and self.provenance.state(), "best": vars(self.best)}
        return vars(self) | parts | {"version": FORMAT_VERSION, "precision": precision}

    @classmethod
    def restore(cls, own: dict[str, Any]) -> Self:
        plain = {key: own[key] for key in ("task", "resolved", "class_shares", "custom_optimizer")}
        provenance = Provenance.from_state(own["provenance"])
        return cls(provenance=provenance, best=BestEpoch(**own["best"]), **plain)
