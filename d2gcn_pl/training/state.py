"""What the module keeps in a checkpoint beside its weights and settings."""

from dataclasses import dataclass, field, fields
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
        network_digest: of the code of the user's own network, if there is one.
        resolved: the settings of the latest fit, with their automatic values.
        class_shares: the state of the consistency loss.
        aside: the optimiser's own weights, if the model's are their average.
        custom_optimizer: the ``optimizer`` and ``lr_scheduler`` that were given by class path. They
            are only compared, and never built from a checkpoint.
    """

    task: str = "classes"
    provenance: Provenance | None = None
    best: BestEpoch = field(default_factory=BestEpoch)
    network_digest: str = ""
    resolved: dict[str, Any] | None = None
    class_shares: Tensor | None = None
    aside: list[Tensor] = field(default_factory=list)
    custom_optimizer: dict[str, Any] = field(default_factory=dict)

    def dump(self, precision: str) -> dict[str, Any]:
        """Tensors and plain data only."""
        parts = {"provenance": self.provenance and self.provenance.state(), "best": vars(self.best)}
        return vars(self) | parts | {"version": FORMAT_VERSION, "precision": precision}

    @classmethod
    def restore(cls, own: dict[str, Any]) -> Self:
        state = cls(**{each.name: own[each.name] for each in fields(cls)})
        state.provenance, state.best = (
            Provenance.from_state(own["provenance"]),
            BestEpoch(**own["best"]),
        )
        return state
