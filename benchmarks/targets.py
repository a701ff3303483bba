"""The speed that the project aims for, and whether the figures meet it."""

import operator
from collections.abc import Callable
from dataclasses import dataclass
from statistics import geometric_mean

from benchmarks.harness import Row

CITATION_GRAPHS = ("Cora", "CiteSeer", "PubMed")
EPOCH_GRAPHS = (*CITATION_GRAPHS, "Photo", "CS")
_COMPARISONS = {"≥": operator.ge, "≤": operator.le, "<": operator.lt}


@dataclass(frozen=True)
class Target:
    """A bound on one column of a part.

    Args:
        bound: a comparison, a number and its unit.
        where: for some columns, the values that count. Each must be there.
        summary: of the rows that count. The default is the worst.
        gpu: what the GPU's name must contain.
    """

    work: str
    peer: str
    bound: tuple[str, float, str]
    part: str
    column: str = "ratio"
    where: dict[str, tuple[object, ...]] | None = None
    summary: Callable[[list[float]], float] | None = None
    gpu: str = ""

    def figure(self, parts: dict[str, Row]) -> float | None:
        part = parts.get(self.part)
        if part is None or self.gpu not in part["machine"]["GPU"]:
            return None
        rows = part["rows"]
        for column, values in (self.where or {}).items():
            rows = [row for row in rows if row[column] in values]
            if {row[column] for row in rows} != set(values):
                return None
        summary = self.summary or (min if self.bound[0] == "≥" else max)
        return summary([row[self.column] for row in rows])

    def verdict(self, parts: dict[str, Row]) -> Row:
        (sign, limit, unit), figure = self.bound, self.figure(parts)
        row = {"work": self.work, "peer": self.peer, "target": f"{sign} {limit:g}{unit}"}
        if figure is None:
            return row | {"measured": "not measured", "result": ""}
        shown = f"{figure:,.0f}" if figure >= 100 else f"{figure:.3g}"
        met = _COMPARISONS[sign](figure, limit)
        return row | {"measured": shown + unit, "result": "met" if met else "**missed**"}


TARGETS = [
    Target(
        "All negatives, from features (Cora, CiteSeer, PubMed; global pools)",
        "a DPPy loop on the same pools",
        ("≥", 200, "×"),
        "negatives",
        where={"graph": CITATION_GRAPHS, "pool": ("global",)},
    ),
    Target(
        "All negatives, from smooth 16- to 128-wide hidden states",
        "the same",
        ("≥", 60, "×"),
        "hidden",
        where={"graph": CITATION_GRAPHS, "width": (16, 64, 128)},
    ),
    Target(
        "A whole full-batch epoch (those graphs, Photo and CS): geometric mean",
        "PyG's `GCN` in a plain loop",
        ("≥", 2, "×"),
        "epoch",
        where={"graph": EPOCH_GRAPHS},
        summary=geometric_mean,
    ),
    Target(
        "The same: the worst graph",
        "the same",
        ("≥", 1, "×"),
        "epoch",
        where={"graph": EPOCH_GRAPHS},
    ),
    Target(
        "The same: geometric mean",
        "that loop at its best",
        ("≥", 0.67, "×"),
        "epoch",
        "ratio to its best",
        where={"graph": EPOCH_GRAPHS},
        summary=geometric_mean,
    ),
    Target("A warm `fit` on Cora, as a whole process", "a PyG script", ("≥", 1, "×"), "fit"),
    Target(
        "`logdet` on a GPU, n = 4 to 32, 100,000 matrices",
        "the faster of `slogdet` and `cholesky_ex`",
        ("≥", 2, "×"),
        "gpu_logdet",
        where={"n": (4, 8, 16, 32)},
    ),
    Target(
        "`sample_k_dpp` on a GPU, n = 32",
        "batched `eigh` alone",
        ("≥", 10, "×"),
        "gpu_k_dpp",
        where={"n": (32,)},
    ),
    Target(
        "The same on an H100: draws a second",
        "",
        ("≥", 10, " million"),
        "gpu_k_dpp",
        "million draws a second",
        where={"n": (32,)},
        gpu="H100",
    ),
    Target(
        "Algorithm 1: time a node at a million nodes",
        "itself at ten thousand",
        ("≤", 3, "×"),
        "algorithm1",
    ),
    Target("The top-level `--help`", "", ("<", 0.3, " s"), "startup", "`--help` (s)"),
    Target("First-run compilation", "", ("<", 30, " s"), "startup", "compilation (s)"),
    Target("Any feature's time at 10× the size", "itself", ("≤", 12, "×"), "growth", "time ratio"),
    Target("Its peak memory", "itself", ("≤", 12, "×"), "growth", "memory ratio"),
]


def verdicts(parts: dict[str, Row]) -> list[Row]:
    return [target.verdict(parts) for target in TARGETS]
