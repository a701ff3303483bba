"""What each column of the node table is, and the features that it becomes."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse as sp
from sklearn.preprocessing import OneHotEncoder

from d2gcn_pl.data.files.coverage import check_coverage, training_share, with_coverage
from d2gcn_pl.data.files.labels import note_lookalikes
from d2gcn_pl.data.files.names import is_unnamed, keys, listing
from d2gcn_pl.data.files.numbers import MISSING, NUMERIC, TRUTH, Cells
from d2gcn_pl.data.files.options import flag
from d2gcn_pl.data.files.scaling import SPARSE_SHARE, Spec, fit_column, scale

MAX_CATEGORIES = 1000
_DATE = (
    r"^(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4}|\d\d?/\d\d?/\d\d"
    r"|\d\d?[ -]\pL{3,9}[ -]\d{4}|\pL{3,9} \d\d?, \d{4})([ T]\d|$)"
)
_NOT_A_NUMBER = (
    f"correct it, or list the value in {flag('missing_values')} or the column in "
    f"{flag('categorical_columns')} or {flag('ignore_columns')}"
)
_NOT_A_DATE = f"rewrite it, or list the column in {flag('ignore_columns')}"


def encode(cells: Cells, name: str, spec: Spec | None, notes: list[str]) -> tuple[Spec, list[Any]]:
    """A column's description, fitted unless ``spec`` gives it, and its blocks of features."""
    reads = spec["reads"] if spec else _what_it_holds(cells, name)
    where, total = f"{cells.table.name}, column {name}", len(cells.table)
    if reads == "text":
        is_fitted = spec is not None
        spec = spec or _fit_categories(cells, name, notes)
        blocks = [_one_hot(cells, name, spec, notes)] if spec["kind"] == "category" else []
        if blocks and not is_fitted:
            spec = with_coverage(spec, blocks[0].nnz, total)
        # Without a recorded share, a column with more categories than were kept may be mostly rare.
        elif blocks and ("filled" in spec or len(spec["categories"]) < MAX_CATEGORIES):
            check_coverage(where, training_share(spec), blocks[0].nnz, total)
    elif reads in ("numbers", "dates"):
        is_date = reads == "dates"
        values = cells.days(name, _NOT_A_DATE) if is_date else cells.numbers(name, _NOT_A_NUMBER)
        if spec and spec["kind"] == "flag" and (odd := (values > 1) | (values < 0)).any():
            cells.table.refuse(
                name, odd, "is not 0 or 1, as this column was in training; correct it"
            )
        if spec is None and np.isnan(values).all():
            spec, blocks = _left_out("empty"), []
        else:
            spec, blocks = encode_numbers(where, values, spec)
    else:
        spec, blocks = _left_out(reads), []
    return {"name": name, "reads": reads} | spec, blocks


def encode_numbers(where: str, values: np.ndarray, spec: Spec | None) -> tuple[Spec, list[Any]]:
    """As :func:`encode`, for numbers that are NaN where missing. ``where`` names the column."""
    filled = len(values) - int(np.isnan(values).sum())
    if spec is None:
        spec = with_coverage(fit_column(values), filled, len(values))
    else:
        check_coverage(where, training_share(spec), filled, len(values))
    return spec, number_blocks(spec, values)


def number_blocks(spec: Spec, values: np.ndarray) -> list[Any]:
    """The scaled values and, if any were missing in training, a flag for the missing ones."""
    blocks = [scale(spec, values[:, None])]
    blocks += [np.isnan(values)[:, None]] if spec["missing"] else []
    return [
        sp.csc_array(block, dtype=np.float32)
        if np.count_nonzero(block) <= SPARSE_SHARE * len(block)
        else block.astype(np.float32)
        for block in blocks
    ]


def _what_it_holds(cells: Cells, name: str) -> str:
    if name in keys(cells.options.categorical_columns):
        return "text"
    if is_unnamed(name) and name not in keys(cells.options.feature_columns):
        return "no name"
    if cells.is_typed(name):
        return "numbers"
    filled = cells.text(name, MISSING).drop_null()
    sample = filled.take(np.arange(0, len(filled), len(filled) // 10_000 + 1))
    distinct, counts = sample.value_counts().flatten()
    if set(distinct[:3].to_pylist()) <= {"0", "1"}:
        return "numbers"

    def share(pattern: str) -> float:
        """Of the cells or of the distinct values, whichever is higher."""
        matches = pc.match_substring_regex(distinct, pattern).to_numpy(zero_copy_only=False)
        return max(matches.mean(), np.average(matches, weights=counts))

    if share(_DATE) > 0.5:
        return "dates"
    is_code = share(r"^0\d+$") > 0  # such as a postcode
    return "numbers" if share(f"{NUMERIC}|{TRUTH}") > 0.5 and not is_code else "text"


def _left_out(reason: str) -> Spec:
    return {"kind": "left out", "reason": reason}


def _fit_categories(cells: Cells, name: str, notes: list[str]) -> Spec:
    filled = cells.text(name).drop_null()
    counts = pa.table(filled.value_counts().flatten(), names=["value", "count"])
    common = counts.filter(pc.field("count") > 1)
    if name in keys(cells.options.categorical_columns):
        common = counts
    if not len(common) or 2 * (len(counts) - len(common)) > len(filled):
        return _left_out("unique text" if len(filled) else "empty")
    common = common.sort_by([("count", "descending"), ("value", "ascending")])
    categories = sorted(common["value"][:MAX_CATEGORIES].to_pylist())
    note_lookalikes(name, counts["value"][: 2 * MAX_CATEGORIES].to_pylist(), notes)
    return {"kind": "category", "categories": categories, "missing": len(cells.table) - len(filled)}


def _one_hot(cells: Cells, name: str, spec: Spec, notes: list[str]) -> Any:
    """A column a category. Missing, rare and new values get zeros."""
    coded = cells.text(name).fill_null("").combine_chunks().dictionary_encode()
    distinct = coded.dictionary.to_numpy(zero_copy_only=False)
    encoder = OneHotEncoder(
        categories=[spec["categories"]], handle_unknown="ignore", dtype=np.float32
    )
    if others := sorted(set(distinct) - {"", *spec["categories"]}):
        notes.append(
            f"Column {name}: rare or new values count as missing: {listing(map(repr, others), 3)}."
        )
    return sp.csr_array(encoder.fit_transform(distinct[:, None]))[coded.indices.to_numpy()]
