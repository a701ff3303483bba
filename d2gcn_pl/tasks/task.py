"""The interface of a task."""

from abc import ABC, abstractmethod
from typing import Protocol

from torch import Tensor

from d2gcn_pl.graph import Graph
from d2gcn_pl.ranks import Ranks
from d2gcn_pl.settings import ModelSettings


class Metrics(Protocol):
    """The results on one split."""

    def summary(self) -> dict[str, float]:
        """The metrics of the whole split, with its ``loss``."""

    def details(self, names: list[str]) -> dict[str, float]:
        """The metrics of each output, given the outputs' names."""


class Task(ABC):
    """What a network's outputs mean: their loss, their metrics and how they are decoded."""

    name: str

    def __init__(self, settings: ModelSettings) -> None:
        self.settings = settings

    @abstractmethod
    def prepare(self, graph: Graph) -> None:
        """Before training, learn what the loss needs from the training labels, or refuse them."""

    @abstractmethod
    def losses(self, outputs: Tensor, y: Tensor) -> Tensor:
        """Each labelled node's training loss."""

    @abstractmethod
    def step_totals(self, outputs: Tensor, y: Tensor) -> dict[str, Tensor]:
        """Sums over a training step's nodes, whose means are logged beside the loss."""

    @abstractmethod
    def score(self, outputs: Tensor, y: Tensor, ranks: Ranks) -> Metrics:
        """The metrics over all ranks' nodes."""

    @abstractmethod
    def decode(self, outputs: Tensor) -> Tensor:
        """What users get for each node, such as its classes' probabilities."""
