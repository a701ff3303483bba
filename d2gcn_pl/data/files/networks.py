"""Reading GraphML and GML through networkx."""

import io
import re
from collections import Counter
from xml.etree import ElementTree

import networkx as nx

from d2gcn_pl.errors import InputError


def parse_graphml(name: str, content: bytes) -> nx.Graph:
    """Parse GraphML. Repeated and undeclared nodes are refused, though networkx accepts them."""
    declared = Counter(
        node.get("id") for node in ElementTree.fromstring(content).iterfind(".//{*}node")
    )
    try:
        network = nx.read_graphml(io.BytesIO(content), force_multigraph=True)
    except nx.NetworkXError as error:
        raise ValueError(error) from error
    for node in network:
        if declared[node] != 1:
            raise InputError(
                f"{name} declares the node {node!r} {declared[node]} times; declare it once."
            )
    return network


def parse_gml(text: str) -> nx.Graph:
    """Parse GML. If every node has a different label, the labels are the ids, as is usual."""
    if not re.search(r"\bmultigraph\s+\d", text):  # networkx would refuse a repeated edge
        text = re.sub(r"\bgraph\s*\[", "graph [ multigraph 1 ", text, count=1)
    try:
        network = nx.parse_gml(text, label=None)
    except (nx.NetworkXError, AttributeError, TypeError) as error:  # a value where a list belongs
        raise ValueError(error) from error
    names = {node: str(label) for node, label in nx.get_node_attributes(network, "label").items()}
    if len(set(names.values())) == len(network):
        network = nx.relabel_nodes(network, names)
        for attributes in network.nodes.values():
            del attributes["label"]
    return network
