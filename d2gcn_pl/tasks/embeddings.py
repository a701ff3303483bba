"""Embeddings, which are learned without labels."""

import numpy as np
import torch.nn.functional as F
from torch import Tensor

from d2gcn_pl.errors import InputError
from d2gcn_pl.graph import Graph
from d2gcn_pl.settings import Monitor
from d2gcn_pl.tasks.fitted import Values
from d2gcn_pl.tasks.scores import Scores
from d2gcn_pl.tasks.task import Columns, Task

_NO_LABELS = "A model of embeddings has no labels to score or to explain; use predict."


class Embeddings(Task):
    """The outputs, centred and of unit length, are the result. The contrastive loss trains them."""

    name = "embeddings"
    monitors = ("last",)
    refused = (*Task.refused, "label_inputs")
    has_labels = False

    def losses(self, outputs: Tensor, y: Tensor) -> Tensor:
        return outputs.new_zeros(len(outputs))

    def decode(self, outputs: Tensor) -> dict[str, Tensor]:
        return {"predictions": F.normalize(outputs - self.fitted.labels.get("centre", 0))}

    def columns(self, outputs: Tensor, names: list[str]) -> Columns:
        vectors = self.decode(outputs)["predictions"].numpy()
        return {f"embedding_{i}": column for i, column in enumerate(vectors.T)}

    def conformal_limit(self, coverage: float) -> float:
        raise InputError("Embeddings have no labels for coverage to hold; leave it unset.")

    def _learn(self, train: Tensor, val: Tensor, graph: Graph) -> Monitor:
        if self.settings.contrast == 0:
            raise InputError("Embeddings have no loss but model.contrast, which is 0; unset it.")
        return "last"

    def as_inputs(self, y: Tensor) -> Tensor:
        raise InputError(_NO_LABELS)

    def evidence(self, outputs: Tensor) -> Tensor:
        raise InputError(_NO_LABELS)

    def covering(self, outputs: Tensor, names: list[str], limit: float) -> Columns:
        raise InputError(_NO_LABELS)

    def written(self, y: Tensor, names: list[str]) -> np.ndarray:
        raise InputError(_NO_LABELS)

    def disagreement(self, outputs: Tensor, y: Tensor) -> Tensor:
        raise InputError(_NO_LABELS)

    def _score(self, outputs: Tensor, y: Tensor, calibration: Values | None) -> Scores:
        raise InputError(_NO_LABELS)

    def _nonconformity(self, outputs: Tensor, y: Tensor, calibration: Values) -> Tensor:
        raise InputError(_NO_LABELS)
