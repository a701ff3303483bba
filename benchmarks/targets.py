"""The project's speed targets, and whether the recorded results meet them."""

import operator
from collections.abc import Callable
from dataclasses import dataclass
from statistics import geometric_mean

from benchmarks.harness import Row

CITATION_GRAPHS = ("Cora", "CiteSeer", "PubMed")
SHALLOW_GRAPHS = (*CITATION_GRAPHS, "Photo", "CS")
EPOCH_GRAPHS = (*SHALLOW_GRAPHS, "github_musae", "tolokers", "lastfm_asia", "synthetic")
_TUNED_GCN = "PyG's `GCN` with a sparse, cached adjacency matrix"
_COMPARISONS = {"≥": operator.ge, "≤": operator.le, "<": operator.lt}


@dataclass(frozen=True)
class Target:
    """A bound on one column in the results of one benchmark part.

    Args:
        work: a description of what is measured.
        peer: a description of the baseline that it is compared with.
        bound: a comparison, a number and its unit.
        part: the name of the benchmark part.
        column: the column that is compared with the bound.
        where: the values that select rows, by column. If a value has no row, the target counts as
            not measured.
        summary: reduces the selected rows to one number. The default takes the worst.
        gpu: text that the name of the GPU must contain.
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
        "Drawing all negatives from features (Cora, CiteSeer, PubMed; `global` pools)",
        "a DPPy loop on the same pools",
        ("≥", 200, "×"),
        "negatives",
        where={"graph": CITATION_GRAPHS, "pool": ("global",)},
    ),
    Target(
        "Drawing all negatives from smooth hidden states of width 16 to 128",
        "a DPPy loop on the same pools",
        ("≥", 60, "×"),
        "hidden",
        where={"graph": CITATION_GRAPHS, "width": (16, 64, 128)},
    ),
    Target(
        "An epoch of the paper's configs (Cora, CiteSeer, PubMed): geometric mean",
        _TUNED_GCN,
        ("≥", 2, "×"),
        "paper_epoch",
        where={"graph": CITATION_GRAPHS},
        summary=geometric_mean,
    ),
    Target(
        "An epoch of the paper's configs: the worst of those graphs",
        _TUNED_GCN,
        ("≥", 1, "×"),
        "paper_epoch",
        where={"graph": CITATION_GRAPHS},
    ),
    Target(
        "A full-batch epoch with the defaults (nine graphs): geometric mean",
        _TUNED_GCN,
        ("≥", 2, "×"),
        "epoch",
        "ratio to its best",
        where={"graph": EPOCH_GRAPHS},
        summary=geometric_mean,
    ),
    Target(
        "A full-batch epoch with the defaults: the worst of those graphs",
        _TUNED_GCN,
        ("≥", 1.2, "×"),
        "epoch",
        "ratio to its best",
        where={"graph": EPOCH_GRAPHS},
    ),
    Target(
        "`fit` on Cora with warm caches, as a whole process", "a PyG script", ("≥", 1, "×"), "fit"
    ),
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
        "`sample_k_dpp` on an H100, n = 32: draws per second",
        "",
        ("≥", 10, " million"),
        "gpu_k_dpp",
        "million draws a second",
        where={"n": (32,)},
        gpu="H100",
    ),
    Target(
        "A full-batch epoch with the defaults on a GPU (nine graphs): geometric mean",
        _TUNED_GCN,
        ("≥", 2, "×"),
        "gpu_epoch",
        "ratio to its best",
        where={"graph": EPOCH_GRAPHS},
        summary=geometric_mean,
    ),
    Target(
        "The DPP over all non-neighbours: time per node, with a million nodes",
        "the same with ten thousand nodes",
        ("≤", 3, "×"),
        "algorithm1",
    ),
    Target(
        "Scoring ten new nodes on a million-node graph: the median",
        "",
        ("<", 25, " ms"),
        "serving",
        "median (ms)",
        where={"graph": ("generated",)},
    ),
    Target(
        "Scoring ten new nodes on a million-node graph",
        "PyG's `k_hop_subgraph` and `GCN`",
        ("≥", 10, "×"),
        "serving",
        where={"graph": ("generated",)},
    ),
    Target("The top-level `--help`", "", ("<", 0.3, " s"), "startup", "`--help` (s)"),
    Target(
        "`predict` and `inspect` on a small graph, as processes",
        "a process that only imports torch",
        ("≤", 2, "×"),
        "quick_commands",
        "times that",
    ),
    Target("First-run compilation", "", ("<", 30, " s"), "startup", "compilation (s)"),
    Target(
        "Any feature's time on 10× the input",
        "the same on 1×",
        ("≤", 12, "×"),
        "growth",
        "time ratio",
    ),
    Target(
        "Any feature's peak memory on 10× the input",
        "the same on 1×",
        ("≤", 12, "×"),
        "growth",
        "memory ratio",
    ),
]


def verdicts(parts: dict[str, Row]) -> list[Row]:
    return [target.verdict(parts) for target in TARGETS]
