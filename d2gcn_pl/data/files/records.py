"""Reading JSON that holds a graph, a table, a value for each id, or the parts of a split."""

import json
import re
from dataclasses import replace
from typing import Any

import pyarrow as pa

from d2gcn_pl.data.files.labels import SPLIT_WORDS
from d2gcn_pl.data.files.names import header_words, key, keys, stem, words
from d2gcn_pl.data.files.options import FileOptions
from d2gcn_pl.data.files.parts import Parts
from d2gcn_pl.data.files.table import Table, cleaned
from d2gcn_pl.errors import InputError


def parse_json(text: str, has_lines: bool) -> Any:
    """Parse JSON, or JSON Lines into a list. Spark and pandas write the latter as ``.json`` too."""
    if has_lines or re.match(r"\{.*\}\s*\n\{", text):
        return [json.loads(line) for line in text.split("\n") if line.strip()]
    return json.loads(text)


def has_records(text: str) -> bool:
    """Whether JSON starts as a list or a dict of records does, and not as lists of numbers."""
    return bool(re.match(r'\s*(\[|\{\s*"[^"]*"\s*:)\s*\{', text))


def ids_of_rows(name: str, content: Any) -> pa.ChunkedArray:
    """Read GraphSAGE's map from each id to its row in the matrix of features."""
    rows: list[Any] = list(content.values()) if isinstance(content, dict) else [None]
    if not all(type(row) is int for row in rows) or sorted(rows) != list(range(len(rows))):
        raise InputError(f"{name} must give each id a row of its own, counting from 0; correct it.")
    return cleaned(
        pa.chunked_array([[node for _, node in sorted(zip(rows, content, strict=True))]])
    )


def node_link_parts(name: str, content: Any) -> Parts | None:
    """Read the lists of nodes and of links, as networkx, D3 and Cytoscape write them, if any."""
    lists = content.get("elements", content) if isinstance(content, dict) else None
    if not isinstance(lists, dict):
        return None
    if isinstance(rows := lists.get("adjacency"), list) and _are_records(lists.get("nodes")):
        lists = lists | {"links": _adjacent(lists["nodes"], rows)}
    both: list[Any] = [lists.get("nodes"), lists.get("links", lists.get("edges"))]
    if not all(map(_are_records, both)):
        return None
    nodes, edges = ([_flat(record) for record in each] for each in both)
    links = Table.of_records(f"{name} (edges)", edges)
    if content.get("multigraph"):
        links.columns.pop("key", None)
    directed = content.get("directed") if isinstance(content.get("directed"), bool) else None
    return Parts(links, Table.of_records(f"{name} (nodes)", nodes), directed=directed)


def json_tables(name: str, content: Any, role: str) -> list[Table]:
    """The tables in JSON: a record for each row, a value for each id, or ids for each split."""
    title = "label" if role == "labels" else "split" if role == "split" else key(stem(name))
    if _are_records(content):
        return [replace(Table.of_records(name, content), role=role)]
    if isinstance(content, list) and role != "other":
        rows = [dict(enumerate(row if isinstance(row, list) else [row])) for row in content]
        return [replace(Table.of_records(name, rows), role=role)]
    if not isinstance(content, dict) or not content:
        return []
    if content.keys() - {"index"} == {"columns", "data"}:  # pandas' orient="split"
        columns = zip(content["columns"], zip(*content["data"], strict=True), strict=True)
        index = [("", content["index"])] if "index" in content else []
        return [Table.of(name, [*index, *columns], role=role)]
    values = list(content.values())
    parts = [part for k in content for part in SPLIT_WORDS if {*words(k)} & {*SPLIT_WORDS[part]}]
    if len(parts) == len(content) and all(isinstance(ids, list) for ids in values):
        pairs = zip(parts, values, strict=True)
        return [Table.of(name, [("id", ids)], role=part) for part, ids in pairs]
    if len(values) > 1 and header_words(role, FileOptions()) & keys(content):  # a key is a column
        if _are_records(values):  # as pandas writes by default
            index = list(dict.fromkeys(row for column in values for row in column))
            values = [index, *([column.get(row) for row in index] for column in values)]
            return [Table.of(name, zip(["", *content], values, strict=True), role=role)]
        if all(isinstance(column, list) for column in values):
            return [Table.of(name, content.items(), role=role)]
    if role == "edges":
        if not all(isinstance(others, list) and _are_ids(others) for others in values):
            return []
        links = [{"source": node, "target": other} for node in content for other in content[node]]
        return [replace(Table.of_records(name, links), role=role)]
    if _are_records(values):
        by_name = Table.of_records(name, values, ["id"]).columns
    elif _has_dicts(values):
        return []
    else:
        by_name = {title: values}
    return [Table.of(name, [("id", list(content)), *by_name.items()], role=role)]


def _adjacent(nodes: list[Any], rows: list[Any]) -> list[Any]:
    """The links in networkx's ``adjacency_data``, which lists each node's neighbours."""
    pairs = zip(nodes, rows, strict=True)
    return [
        {"source": node["id"], "target": link.pop("id")} | link
        for node, row in pairs
        for link in map(dict, row)
    ]


def _are_records(values: Any) -> bool:
    return isinstance(values, list) and all(isinstance(value, dict) for value in values)


def _are_ids(values: list[Any]) -> bool:
    return all(isinstance(value, str | int) for value in values)


def _has_dicts(values: list[Any]) -> bool:
    return any(isinstance(value, dict) for value in values)


def _flat(record: dict[str, Any]) -> dict[str, Any]:
    """Bring up the attributes that some programs put in a dict of their own."""
    inner = (record.get(name) for name in ("data", "attributes", "properties"))
    return next((each for each in inner if isinstance(each, dict)), {}) | record
