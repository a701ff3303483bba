"""Explanations as tables under the user's own ids and names."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import pyarrow as pa

from d2gcn_pl.data.reasons import RANKING, REASONS, check_picture
from d2gcn_pl.errors import InputError, require_range
from d2gcn_pl.inference.explain.picture import write_picture
from d2gcn_pl.inference.explain.ranking import rank
from d2gcn_pl.inference.explain.reasons import explain, id_of
from d2gcn_pl.inference.explain.replay import Subject
from d2gcn_pl.inference.table import PredictionTable


def reasons_table(
    subject: Subject, ids: Iterable[Any], label: str | None, top: int, picture: str | Path | None
) -> pa.Table:
    """A row for each reason. A prediction that nothing sways has one row, with no reason."""
    graph, names = subject.graph, subject.provenance.class_names
    require_range("top", top, 1)
    nodes = PredictionTable(graph, subject.predictor.task, subject.provenance, ids).rows.tolist()
    if label is not None and (label := str(label)) not in names:
        raise InputError(f"The model has no label {label!r}; give one like {names[:5]}.")
    if picture is not None:
        check_picture(picture := Path(picture).expanduser())
    output = None if label is None else names.index(label)
    found = [each for node in dict.fromkeys(nodes) for each in explain(subject, node, output, top)]
    if picture is not None and found:
        write_picture(Path(picture), graph, found, subject.predictor.task.evidence_name)
    rows = [
        {"id": id_of(graph, each.node), "label": each.label, "prediction": each.prediction} | row
        for each in found
        for row in each.reasons or [{}]
    ]
    return pa.Table.from_pylist(rows, REASONS)


def ranking_table(subject: Subject, top: int) -> pa.Table:
    require_range("top", top, 1)
    return pa.Table.from_pylist(rank(subject, top), RANKING)
