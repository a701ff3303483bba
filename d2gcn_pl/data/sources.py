"""Loading a graph from a data set's name, the generator, a store, files or a Python object."""

import json
import logging
import os
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, field, fields, replace
from functools import partial
from pathlib import Path
from typing import Any, Self

import torch

from d2gcn_pl.atomic import recover
from d2gcn_pl.data import transforms
from d2gcn_pl.data.cache import cached
from d2gcn_pl.data.edge_weights import WEIGHT_SCALING
from d2gcn_pl.data.files.options import NO_LABEL, FileOptions
from d2gcn_pl.data.matrices import compact
from d2gcn_pl.data.named import catalogue, raw_files, read_named
from d2gcn_pl.data.names import SYNTHETIC as SYNTHETIC
from d2gcn_pl.data.names import check_unambiguous, is_name, not_found
from d2gcn_pl.data.reading import DirectedOption, Reading, TaskOption
from d2gcn_pl.data.splits import SplitOptions, stratified_split
from d2gcn_pl.data.store import is_store, open_store
from d2gcn_pl.data.synthetic import SyntheticOptions, generate
from d2gcn_pl.errors import InputError, MayHaveNoLabels
from d2gcn_pl.graph import SPLITS, UNLABELLED, Graph

MIN_CACHED_VALUES = 2**22  # a smaller synthetic graph is faster to generate than to cache

Schema = dict[str, Any]
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Source:
    """Where a graph comes from, and how to prepare it.

    Args:
        graph: A data set's name, "synthetic", a store, or a folder or file of your own. From
            Python, also a PyG Data or HeteroData, a Graph, a networkx graph, a SciPy matrix or
            data frames.
        root: The folder that holds named data sets, each in <Name>/raw. It may be read-only once
            they exist. The default is a folder in the user's data directory.
        largest_component: Keep only the largest connected component.
        normalize_features: Scale each node's features so that their absolute values sum to 1.
            The default is to do so for Cora, CiteSeer and PubMed only.
        split: How to split the labelled nodes.
        synthetic: The graph that "synthetic" generates.
        files: How to read your own files.
        task: What the labels are: one class a node, several labels a node, or numbers to regress.
            With auto, the label column decides, and is refused where it is unclear. With
            embeddings, any labels are left out.
        directed: Whether to keep the edges' direction. With auto it is kept unless the format says
            that the graph is undirected, or the list is symmetric or has the smaller id first.
    """

    graph: str | Any
    root: str | None = None
    largest_component: bool = False
    normalize_features: bool | None = None
    split: SplitOptions = field(default_factory=SplitOptions)
    synthetic: SyntheticOptions = field(default_factory=SyntheticOptions)
    files: FileOptions = field(default_factory=FileOptions)
    task: TaskOption = "auto"
    directed: DirectedOption = "auto"

    @classmethod
    def from_settings(cls, data: Mapping[str, Any]) -> Self:
        """Build from a config's ``data`` section, in which groups of options may be mappings."""
        given = {each.name: data[each.name] for each in fields(cls) if each.name in data}
        groups = {"split": SplitOptions, "synthetic": SyntheticOptions, "files": FileOptions}
        for name, kind in groups.items():
            if isinstance(given.get(name), Mapping):
                given[name] = kind(**given[name])
        if isinstance(given["graph"], os.PathLike):
            given["graph"] = os.fspath(given["graph"])
        if given.get("root") is not None:
            given["root"] = str(Path(given["root"]).expanduser().absolute())
        return cls(**given)

    def settings(self) -> dict[str, Any]:
        """Return the settings as plain data, with an absolute path and without a graph object."""
        graph = self.graph if isinstance(self.graph, str) else None
        if graph and not is_name(graph):
            graph = str(Path(graph).expanduser().absolute())
        return asdict(replace(self, graph=graph))

    def reading(self, schema: Schema | None, needs_edges: bool) -> Reading:
        return Reading(self.split, schema, needs_edges, self.task, self.directed)


def load_graph(source: Source, schema: Schema | None = None, needs_edges: bool = True) -> Graph:
    """Load, validate and prepare a graph.

    Args:
        source: The graph and its settings.
        schema: The ``Graph.schema`` that a model was trained on, to make features the same way.
        needs_edges: Whether to refuse a table of nodes that comes without any edges. Edges are
            always needed if the schema has features that are computed from them.
    """
    if source.task == "embeddings":
        return _without_labels(load_with_any_labels(source, schema, needs_edges))
    if schema is not None:
        schema = dict(schema)
        needs_edges = needs_edges or bool(schema.get("structure") or schema.get("edge_summaries"))
        normalized = schema.pop(transforms.NORMALIZED, False)
        if source.normalize_features is None:
            source = replace(source, normalize_features=normalized)
    if source.split.per_class is None:
        graph = _load(source, schema, needs_edges)
    else:
        graph = _load(replace(source, split=SplitOptions()), schema, needs_edges)
        graph = graph.with_splits(stratified_split(graph.y, source.split))
    _check_applied(source, graph)
    return graph


def load_with_any_labels(source: Source, schema: Schema | None, needs_edges: bool) -> Graph:
    """Load a graph whose split does not matter, and which may well have no column of labels."""
    task: TaskOption = "auto" if source.task == "embeddings" else source.task
    source = replace(source, split=SplitOptions(), task=task)
    with suppress(MayHaveNoLabels):
        return load_graph(source, schema, needs_edges)
    files = replace(source.files, label_column=NO_LABEL)
    return load_graph(replace(source, files=files), schema, needs_edges)


def _without_labels(graph: Graph) -> Graph:
    return replace(
        graph,
        y=torch.full([graph.num_nodes], UNLABELLED),
        splits={part: torch.arange(0) for part in SPLITS},
        class_names=[],
        notes=[*graph.notes, "Embeddings are learned without labels, so no split is used."],
        task="embeddings",
        target_nodes=None,
    )


def _check_applied(source: Source, graph: Graph) -> None:
    """A named set, a store, a ``Graph`` and a trained model all have their task and direction."""
    fixed = "which a named set, a store, a Graph or a trained model does not let you change"
    if source.task not in ("auto", graph.task) and graph.labelled.any():
        raise InputError(
            f"data.task is {source.task}, but the graph's task is {graph.task}, {fixed}; leave "
            "data.task at auto, or start again from the graph's own files."
        )
    if source.directed not in ("auto", graph.directed):
        kind = "directed" if graph.directed else "undirected"
        log.warning("data.directed has no effect: the graph is %s, %s.", kind, fixed)


def _load(source: Source, schema: Schema | None, needs_edges: bool) -> Graph:
    given = source.graph
    if isinstance(given, str) and is_name(given):
        check_unambiguous(given)
        named = catalogue.find(given)
        return _load_named(source, named) if named else _load_synthetic(source)
    if isinstance(given, str | os.PathLike):
        return _load_path(source, schema, needs_edges)
    return _prepare(_read_object(source, schema, needs_edges), source)


def _load_named(source: Source, named: catalogue.NamedSet) -> Graph:
    _warn_unused(source, named.name, "files", "synthetic")
    if source.normalize_features is None:
        source = replace(source, normalize_features=named.normalize)
    if named.own_split:
        source = replace(source, split=source.split.for_own_split())
    files = raw_files(named, source.root)
    recipe = named.name, str(files[0].resolve())
    return _convert(lambda: read_named(named, files, source.split), source, recipe, files)


def _load_synthetic(source: Source) -> Graph:
    _warn_unused(source, "a generated graph", "files")
    options = source.synthetic
    task = "classes" if source.task == "auto" else source.task
    make = partial(generate, options, source.split, task, source.directed is True)
    if options.num_nodes * options.num_features + options.num_edges < MIN_CACHED_VALUES:
        return _prepare(make(), source)
    return _convert(make, source, asdict(options), [])


def _load_path(source: Source, schema: Schema | None, needs_edges: bool) -> Graph:
    path = Path(os.path.expanduser(source.graph))  # noqa: PTH111 (Path's raises on "~typo")
    if not os.path.exists(path):  # noqa: PTH110
        recover(path.parent)  # a store's writer may have been killed while replacing it
    if not source.graph or not os.path.exists(path):  # noqa: PTH110 (Path's raises on long text)
        raise not_found(str(source.graph))
    if is_store(path):
        return _load_store(source, path, schema)
    from d2gcn_pl.data.files import read_files, source_files

    _warn_unused(source, "your own files", "synthetic")

    def read() -> Graph:
        return _compacted(
            read_files(path, source.files, source.reading(schema or None, needs_edges))
        )

    recipe = str(path.resolve()), asdict(source.files), schema, needs_edges
    return _convert(read, source, recipe, source_files(path, source.files))


def _load_store(source: Source, path: Path, schema: Schema | None) -> Graph:
    graph = open_store(path)
    _warn_unused(source, "a store", "files", "synthetic")
    source.split.for_own_split().pick(1)
    made = dict(graph.schema)
    normalized = made.pop(transforms.NORMALIZED, False)
    if normalized and source.normalize_features is False:
        raise InputError(
            f"The store {path} holds normalised features, but normalize_features is false; convert "
            "the graph again without normalize_features."
        )
    if schema and made and made != json.loads(json.dumps(schema)):
        raise InputError(
            f"The features in the store {path} were not encoded as in training; give the "
            "graph's own files instead."
        )
    weighted = schema is not None and graph.adjacency.weight is not None
    if weighted and made.get(WEIGHT_SCALING) != (schema or {}).get(WEIGHT_SCALING):
        raise InputError(
            f"The edge weights in the store {path} were not scaled as in training; give the "
            "graph that the store was made from instead."
        )
    if source.largest_component or (source.normalize_features and not normalized):
        return _convert(lambda: graph, source, str(graph.store), sorted(path.iterdir()))
    return graph


def _read_object(source: Source, schema: Schema | None, needs_edges: bool) -> Graph:
    given = source.graph
    is_pyg = any(kind.__module__.startswith("torch_geometric.") for kind in type(given).__mro__)
    _warn_unused(source, "a Python object", "synthetic")
    if is_pyg or isinstance(given, Graph):
        _warn_unused(source, "a graph object", "files")
    if isinstance(given, Graph):
        source.split.for_own_split().pick(1)
        # Copying drops the cached hashes, which are stale if the graph was edited in place.
        return given if given.store else _compacted(replace(given).validated())
    if is_pyg:
        from d2gcn_pl.data.pyg.objects import from_data

        return from_data(given, source.reading(schema, needs_edges))
    from d2gcn_pl.data.files import read_objects

    return _compacted(
        read_objects(given, source.files, source.reading(schema or None, needs_edges))
    )


def _warn_unused(source: Source, kind: str, *groups: str) -> None:
    """Warn about changed settings in ``groups``, which this kind of graph ignores."""
    changed = [
        f"data.{group}.{key}"
        for group in groups
        for key, default in vars(getattr(Source(None), group)).items()
        if getattr(getattr(source, group), key) != default
    ]
    if changed:
        log.warning("These settings have no effect on %s: %s.", kind, ", ".join(changed))


def _convert(read: Callable[[], Graph], source: Source, recipe: Any, files: list[Path]) -> Graph:
    """Read and prepare a graph through the cache."""
    prepared = source.largest_component, bool(source.normalize_features)
    recipe = recipe, asdict(source.split), source.task, source.directed, prepared
    return cached(lambda: _prepare(read(), source), recipe, files)


def _prepare(graph: Graph, source: Source) -> Graph:
    if source.largest_component:
        graph = transforms.largest_component(graph)
    if source.normalize_features and not graph.schema.get(transforms.NORMALIZED):
        graph = transforms.normalize_features(graph)
    return graph


def _compacted(graph: Graph) -> Graph:
    x = compact(graph.x)
    return graph if x is graph.x else replace(graph, x=x)
