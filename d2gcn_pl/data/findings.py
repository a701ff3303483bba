"""What ``inspect`` finds, as plain data for programs to read."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from d2gcn_pl.atomic import write_text
from d2gcn_pl.errors import InputError
from d2gcn_pl.features.columns import LeftOut
from d2gcn_pl.graph import Graph

_FIRST_LINES = '{\n "report": "d2gcn inspect",'


def findings(graph: Graph, ignored: Iterable[str] = ()) -> dict[str, Any]:
    """Describe a graph. ``ignored`` names the columns that the user asked to leave out."""
    schema = graph.schema
    columns = dict.fromkeys(ignored, "ignored")
    for state in schema.get("columns", ()):
        columns[state["name"]] = "left out" if LeftOut.owns(state) else "feature"
    roles = {"node_type": "type", "id": "id", "label": "label", "split": "split"}
    columns |= {schema[key]: role for key, role in roles.items() if schema.get(key)}
    edge_columns = {state["name"]: "feature" for state in schema.get("edge_columns", ())}
    edge_columns |= {schema["edge_type"]: "type"} if "edge_type" in schema else {}
    return {
        "report": "d2gcn inspect",
        "nodes": graph.num_nodes,
        "edges": len(graph.adjacency.indices) // 2,
        "directed": graph.directed,
        "weighted": graph.adjacency.weight is not None,
        "relations": graph.relations,
        "features": graph.num_features,
        "edge_summaries": list(schema.get("edge_summaries", ())),
        "task": graph.task,
        "classes": [] if graph.task == "regression" else graph.class_names,
        "labelled": int(graph.labelled.sum()),
        "split": {name: len(nodes) for name, nodes in graph.splits.items()},
        "columns": columns,
        "edge_columns": edge_columns,
        "notes": graph.notes,
    }


def check_replaceable(path: Path) -> None:
    """Refuse a path that holds anything but an earlier report."""
    if path.suffix.lower() != ".json":
        raise InputError(f"Cannot write the report to {path}; end the name in .json.")
    try:
        with path.open(encoding="utf-8", errors="replace") as file:
            if file.read(len(_FIRST_LINES)) == _FIRST_LINES:
                return
    except FileNotFoundError:
        return
    except OSError as error:
        raise InputError(f"Cannot write {path} ({error}); choose another --output.") from error
    raise InputError(
        f"{path} exists and is not a report of inspect; choose another --output, or delete it "
        "yourself."
    )


def write_findings(found: dict[str, Any], path: Path) -> None:
    """Write :func:`findings` as JSON, atomically."""
    check_replaceable(path)
    try:
        write_text(path, json.dumps(found, indent=1, ensure_ascii=False) + "\n")
    except OSError as error:
        raise InputError(f"Cannot write {path} ({error}); choose another --output.") from error
