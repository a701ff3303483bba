"""Building a graph from a user's PyG object."""

from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import scipy.sparse as sp
import torch
from torch import Tensor
from torch_geometric.data import Data, Dataset, HeteroData

from d2gcn_pl.data.edge_weights import WEIGHT_SCALING, scale_weights
from d2gcn_pl.data.files.links import EdgeList, Links, Nodes, describe_links
from d2gcn_pl.data.files.numbers import Cells
from d2gcn_pl.data.files.options import NO_EDGES_HINT, FileOptions
from d2gcn_pl.data.files.table import Table
from d2gcn_pl.data.files.types import find_target_nodes, read_types
from d2gcn_pl.data.matrices import compact, from_scipy, to_scipy
from d2gcn_pl.data.pyg.contents import WEIGHT, Contents, homogeneous_contents
from d2gcn_pl.data.pyg.fields import optional, own_splits
from d2gcn_pl.data.pyg.hetero import HETERO, heterogeneous_contents
from d2gcn_pl.data.pyg.labels import read_y
from d2gcn_pl.data.reading import Reading
from d2gcn_pl.data.splits import stratified_split
from d2gcn_pl.errors import InputError
from d2gcn_pl.features.base import Block, State
from d2gcn_pl.features.structural import StructuralEncoder, Structure
from d2gcn_pl.graph import UNLABELLED, Adjacency, Graph, check_features, has_label

_NODE_TYPE = "node_type"


def from_data(data: Any, reading: Reading) -> Graph:
    """Read a ``Data``, a ``HeteroData`` or a data set that holds one, without changing it.

    The schema of a plain undirected graph of classes is empty.
    """
    if reading.schema and "version" in reading.schema:  # it describes the columns of files
        reading = replace(reading, schema={})
    schema, contents = reading.schema, _contents(data, reading)
    num_nodes, notes = contents.num_nodes, list(contents.notes)
    types = [] if contents.node_types is None else [(_NODE_TYPE, contents.node_types)]
    nodes = Cells(Table.of("The graph", types, range(num_nodes)), FileOptions())
    links = _read_links(contents, nodes, reading, notes)
    state = contents.state | links.state
    x = _features(contents, nodes, links, state, schema, notes)

    given, span = contents.labels, contents.labelled
    asked = reading.task if schema is None else schema.get("task", "classes")
    own, task, names = read_y(
        optional(given, "y"), len(span), asked, len(state.get("classes", "y"))
    )
    names = list(map(str, given.get("class_names", names)))
    if task != "classes":
        state |= {"task": task, "classes": state.get("classes", names)}
    splits = own_splits(given, len(span), reading.split) or stratified_split(own, reading.split)
    splits = type(splits)({part: numbers + span.start for part, numbers in splits.items()})
    y = own.new_full((num_nodes, *own.shape[1:]), torch.nan if task == "regression" else UNLABELLED)
    y[span.start : span.stop] = own
    if len(span) == num_nodes:
        targets = find_target_nodes(nodes, has_label(y), state, reading, notes)
    else:
        targets = torch.zeros(num_nodes, dtype=torch.bool)
        targets[span.start : span.stop] = True
    ids, relations = contents.ids, links.relations
    graph = Graph(links.adjacency, x, y, splits, names, ids, state, notes, task, relations, targets)
    return replace(graph, originals=links.originals).validated()


def _contents(data: Any, reading: Reading) -> Contents:
    if isinstance(data, Dataset) and len(data) == 1:
        data = data[0]
    if not isinstance(data, Data | HeteroData):
        raise InputError(
            f"The graph is a {type(data).__name__}; give one Data or HeteroData object "
            "(dataset[0], or Batch.from_data_list(...))."
        )
    schema, is_hetero = reading.schema, isinstance(data, HeteroData)
    if schema is not None and is_hetero != (HETERO in schema):
        raise InputError(
            f"The graph is a {type(data).__name__}, and the model was trained on another kind; "
            "give a graph in the form that it learned on."
        )
    known = (schema or {}).get(HETERO)
    contents = heterogeneous_contents(data, known) if is_hetero else homogeneous_contents(data)
    if reading.needs_edges and "edge_index" not in data and "adj_t" not in data:
        raise InputError(f"The graph has no edge_index; set data.edge_index. {NO_EDGES_HINT}")
    return contents


def _read_links(contents: Contents, nodes: Cells, reading: Reading, notes: list[str]) -> Links:
    """Weights are scaled only if those in training had a heavy tail or outliers."""
    schema, edge_index, columns = reading.schema, contents.edge_index, contents.columns
    weight = columns.get(WEIGHT)
    if schema is None and weight is not None and not (weight >= 0).all():
        notes.append(f"{WEIGHT} has negative or missing values, so it is a feature, not a weight.")
        weight = None
    if any(column["name"] == WEIGHT for column in (schema or {}).get("edge_columns", ())):
        weight = None
    given = None if weight is None else torch.tensor(weight, dtype=torch.float32)
    adjacency, state = Adjacency.from_edges(edge_index, contents.num_nodes, given), {}
    if given is not None and (schema is None or WEIGHT_SCALING in schema):
        changes: list[str] = []
        scaled, scaling = scale_weights(adjacency, schema and schema[WEIGHT_SCALING], changes)
        if schema or changes:
            adjacency, state = scaled, {WEIGHT_SCALING: scaling}
            notes += changes

    table = Table.of("The graph's edges", columns.items(), range(edge_index.shape[1]))
    name = None if given is None else WEIGHT
    edges = EdgeList(edge_index.int().numpy(), table, name, contents.directed)
    known = Nodes(nodes, next(iter(nodes.table.columns), None), [np.arange(contents.num_nodes)])
    weight = None if given is None else given.numpy()
    links = describe_links(adjacency, edges, weight, known, reading, notes)
    if given is None:
        links.state.pop(WEIGHT_SCALING, None)
    return replace(links, state=state | links.state)


def _features(
    contents: Contents,
    nodes: Cells,
    links: Links,
    state: State,
    schema: State | None,
    notes: list[str],
) -> Tensor:
    """``x`` as it is or else structural features, then the nodes' types and edges' summaries."""
    x, blocks = contents.x, []
    if schema is not None and (x is None) != ("structure" in schema):
        raise InputError(
            "The graph has no x; set data.x."
            if x is None
            else "The model was trained on a graph without x; remove it, or train again."
        )
    if x is None:
        numbers = pa.array(np.arange(contents.num_nodes)).cast(pa.string())
        structure = Structure(links.adjacency, numbers if contents.ids is None else contents.ids)
        if schema is None:
            state["structure"] = StructuralEncoder.fit(structure, notes).state
        blocks += StructuralEncoder(state["structure"]).transform(structure, notes)
    if "node_type" in state:
        types = read_types(nodes, _NODE_TYPE)
        known = state.setdefault("node_types", types.names)
        blocks.append(np.equal.outer(types.names, known).astype(np.float32)[types.codes])
    return _joined(x, [*blocks, *links.blocks], contents.num_nodes)


def _joined(x: Tensor | None, blocks: list[Block], num_nodes: int) -> Tensor:
    if x is not None:
        x = compact(x)
        if not blocks:
            return x
        check_features(x, num_nodes)
        blocks = [to_scipy(x) if x.is_sparse_csr else x.numpy(), *blocks]
    if any(map(sp.issparse, blocks)):
        return compact(from_scipy(sp.hstack(list(map(sp.csr_array, blocks)), format="csr")))
    return compact(torch.from_numpy(np.hstack(blocks)))
