"""The public data sets that load by name, with their files, readers and URLs."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from d2gcn_pl.data.named import formats

OGB_URL = "https://snap.stanford.edu/ogb/data/nodeproppred"
DRIVE_URL = "https://drive.usercontent.google.com/download"


@dataclass(frozen=True)
class NamedSet:
    """A public data set, which is kept under the root folder in PyG's or OGB's layout."""

    name: str
    folder: str
    files: list[str]  # relative to the folder, in the order that `read` takes them
    read: Callable[..., formats.Fields]
    url: Callable[[str], str]  # gives the URL of a file, or of a zip archive that holds it
    own_split: bool = True
    normalize: bool = False


def _pyg() -> Any:
    """Import PyG's data sets, which hold the URLs. The import is slow, so only downloads do it."""
    import torch_geometric.datasets

    return torch_geometric.datasets


def _planetoid(name: str) -> NamedSet:
    parts = "x", "tx", "allx", "y", "ty", "ally", "graph", "test.index"
    return NamedSet(
        name,
        name,
        [f"raw/ind.{name.lower()}.{part}" for part in parts],
        formats.read_planetoid,
        lambda file: f"{_pyg().Planetoid.url}/{file}",
        normalize=True,
    )


def _attributed(name: str, folder: str, stem: str, loader: str) -> NamedSet:
    def url(file: str) -> str:
        base = getattr(_pyg(), loader).url
        return base.format(stem) if loader == "CitationFull" else f"{base.rstrip('/')}/{file}"

    return NamedSet(name, folder, [f"raw/{stem}.npz"], formats.read_attributed, url, False)


def _heterophilous(name: str) -> NamedSet:
    return NamedSet(
        name,
        name,
        [f"raw/{name}.npz"],
        formats.read_heterophilous,
        lambda file: f"{_pyg().HeterophilousGraphDataset.url}/{file}",
    )


def _ogb(name: str, split: str) -> NamedSet:
    tables = ["raw/edge", "raw/node-feat", "raw/node-label"]
    tables += [f"split/{split}/{part}" for part in ("train", "valid", "test")]
    files = [f"{table}.csv.gz" for table in tables]
    return NamedSet(
        f"ogbn-{name}", f"ogbn_{name}", files, formats.read_ogb, lambda _: f"{OGB_URL}/{name}.zip"
    )


def _flickr_url(file: str) -> str:
    drive_id = getattr(_pyg().Flickr, f"{file.partition('.')[0]}_id")
    return f"{DRIVE_URL}?id={drive_id}&confirm=t"


NAMED_SETS = [
    *map(_planetoid, ["Cora", "CiteSeer", "PubMed"]),
    _attributed("Computers", "Computers", "amazon_electronics_computers", "Amazon"),
    _attributed("Photo", "Photo", "amazon_electronics_photo", "Amazon"),
    _attributed("CS", "CS", "ms_academic_cs", "Coauthor"),
    _attributed("Physics", "Physics", "ms_academic_phy", "Coauthor"),
    _attributed("CoraFull", "cora", "cora", "CitationFull"),
    _attributed("Cora_ML", "cora_ml", "cora_ml", "CitationFull"),
    _attributed("CiteSeerFull", "citeseer", "citeseer", "CitationFull"),
    _attributed("PubMedFull", "pubmed", "pubmed", "CitationFull"),
    _attributed("DBLP", "dblp", "dblp", "CitationFull"),
    *map(_heterophilous, ["roman_empire", "amazon_ratings", "minesweeper", "tolokers"]),
    *map(_heterophilous, ["questions", "chameleon_filtered", "squirrel_filtered"]),
    _ogb("arxiv", "time"),
    _ogb("products", "sales_ranking"),
    NamedSet(
        "Reddit",
        "Reddit",
        ["raw/reddit_data.npz", "raw/reddit_graph.npz"],
        formats.read_reddit,
        lambda _: _pyg().Reddit.url,
    ),
    NamedSet(
        "Flickr",
        "Flickr",
        ["raw/adj_full.npz", "raw/feats.npy", "raw/class_map.json", "raw/role.json"],
        formats.read_flickr,
        _flickr_url,
    ),
]


def fold(name: str) -> str:
    """Normalise a name by removing letter case, hyphens and underscores."""
    return name.lower().replace("-", "").replace("_", "")


def find(name: str) -> NamedSet | None:
    """Find the data set of that name, however it is capitalised or hyphenated."""
    return next((named for named in NAMED_SETS if fold(named.name) == fold(name)), None)
