"""Reading GraphML, GML and GEXF through networkx."""

import io
import re
from collections import Counter
from collections.abc import Callable
from xml.etree import ElementTree

import networkx as nx

from d2gcn_pl.data.files.options import FileOptions, flag
from d2gcn_pl.errors import InputError


def parse_graphml(name: str, content: bytes) -> nx.Graph:
    """Parse GraphML, in which a truth value may have spaces around it."""
    content = re.sub(rb">\s*((?i:true|false)|[01])\s*</data>", rb">\1</data>", content)
    return _parse_xml(name, content, lambda file: nx.read_graphml(file, force_multigraph=True))


def parse_gexf(name: str, content: bytes) -> nx.Graph:
    """Parse GEXF. It gives every node a label to show, which by default is its id."""
    network = _parse_xml(name, content, nx.read_gexf)
    if all(label in (node, None) for node, label in network.nodes(data="label")):
        _drop(network, "label")
    return network


def _parse_xml(name: str, content: bytes, read: Callable[[io.BytesIO], nx.Graph]) -> nx.Graph:
    """Refuse repeated and undeclared nodes, which networkx accepts."""
    declared = Counter(
        node.get("id") for node in ElementTree.fromstring(content).iterfind(".//{*}node")
    )
    try:
        network = read(io.BytesIO(content))
    except (nx.NetworkXError, TypeError) as error:  # an attribute that is absent
        raise ValueError(error) from error
    for node in network:
        if declared[node] != 1:
            raise InputError(
                f"{name} declares the node {node!r} {declared[node]} times; declare it once."
            )
    return network


def as_igraph_means(network: nx.Graph, options: FileOptions, notes: list[str]) -> nx.Graph:
    """Undo igraph's GraphML: it calls nodes n0, n1 and so on, and keeps their ids in ``name``."""
    is_numbered = all(node == f"n{number}" for number, node in enumerate(network))
    if not is_numbered or (named := _named_by(network, "name")) is network:
        return network
    gaps = [(row, title) for row in named.nodes.values() for title in row if row[title] == "NA"]
    if gaps and "NA" not in (options.class_values or ()):
        for row, title in gaps:
            del row[title]
        notes.append(
            f"{len(gaps):,} values are NA, which is how igraph writes a missing one; if it is a "
            f"class, list it in {flag('class_values')}."
        )
    return named


def _named_by(network: nx.Graph, attribute: str) -> nx.Graph:
    """Make an attribute the ids, if every node has a different one."""
    names = {node: str(name) for node, name in nx.get_node_attributes(network, attribute).items()}
    if len(set(names.values())) == len(network):
        network = nx.relabel_nodes(network, names)
        _drop(network, attribute)
    return network


def _drop(network: nx.Graph, attribute: str) -> None:
    for attributes in network.nodes.values():
        attributes.pop(attribute, None)


def parse_gml(text: str) -> nx.Graph:
    """Parse GML. If every node has a different label, the labels are the ids, as is usual."""
    if not re.search(r"\bmultigraph\s+\d", text):  # networkx would refuse a repeated edge
        text = re.sub(r"\bgraph\s*\[", "graph [ multigraph 1 ", text, count=1)
    try:
        network = nx.parse_gml(text, label=None)
    except (nx.NetworkXError, AttributeError, TypeError) as error:  # a value where a list belongs
        raise ValueError(error) from error
    return _named_by(network, "label")
