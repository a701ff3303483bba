"""Classification, with one class a node."""

import torch.nn.functional as F
from torch import Tensor

from d2gcn_pl.errors import InputError
from d2gcn_pl.graph import Graph
from d2gcn_pl.ranks import Ranks
from d2gcn_pl.tasks.scores import Scores
from d2gcn_pl.tasks.task import Task


class Classes(Task):
    """The outputs are logits, one for each class."""

    name = "classes"
    _class_weights: Tensor | None = None

    def prepare(self, graph: Graph) -> None:
        counts = graph.y[graph.splits["train"]].bincount(minlength=graph.num_classes)
        if counts.count_nonzero() == 1:
            raise InputError(
                f"Every training node has the label {graph.class_names[counts.argmax()]!r}; label "
                "some nodes of another class."
            )
        if self.settings.class_weights == "balanced":
            self._class_weights = counts.sum() / (counts.count_nonzero() * counts.clamp(min=1))

    def losses(self, outputs: Tensor, y: Tensor) -> Tensor:
        smoothing = self.settings.label_smoothing
        losses = F.cross_entropy(outputs, y, reduction="none", label_smoothing=smoothing)
        if self.settings.loss == "focal":
            losses = losses * (1 - outputs.softmax(1).gather(1, y[:, None])[:, 0]) ** 2
        if self._class_weights is None:
            return losses
        self._class_weights = self._class_weights.to(y.device)
        return losses * self._class_weights[y]

    def step_totals(self, outputs: Tensor, y: Tensor) -> dict[str, Tensor]:
        return {"acc": (outputs.argmax(1) == y).sum()}

    def score(self, outputs: Tensor, y: Tensor, ranks: Ranks) -> Scores:
        return Scores(outputs, y, ranks)

    def decode(self, outputs: Tensor) -> Tensor:
        return outputs.softmax(1)
