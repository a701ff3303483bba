"""Quick checks of what a column holds, against which a reading of a table is tested."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from d2gcn_pl.data.files.table import as_text

type Values = pa.ChunkedArray
MANY_COLUMNS = 32  # ids are looked for among no more columns than this
_RUNS, _RUN = 20, 100
_UNIX_SECONDS = 3e8, 4.2e9  # 1979 to 2103
_TIMES = [
    (1900, 2100),
    (19000101, 21001231),
    *((_UNIX_SECONDS[0] * 1000**power, _UNIX_SECONDS[1] * 1000**power) for power in range(4)),
]


def sample(column: Values) -> pa.Array:
    """The filled cells among up to 2,000 from all over a column, as text. Lists give none."""
    if pa.types.is_nested(column.type) or pa.types.is_binary(column.type):
        return pa.array([], pa.string())
    step = max(_RUN, len(column) // _RUNS)
    runs = [chunk for at in range(0, len(column), step) for chunk in column[at : at + _RUN].chunks]
    cells = as_text(pa.chunked_array(runs, column.type)).combine_chunks()
    return cells.filter(pc.not_equal(cells, ""))


def share(column: Values, among: Values) -> float:
    """The fraction of a column's distinct values that are in ``among``, from a sample."""
    if not len(values := sample(column).unique()) or not len(sample(among[:_RUN])):
        return 0.0
    among = as_text(among)
    return len(among.filter(pc.is_in(among, values)).unique()) / len(values)


def all_match(column: Values, pattern: str) -> bool:
    """Whether a sample of a column has filled cells, and they all match a pattern."""
    return bool(pc.all(pc.match_substring_regex(sample(column), f"^({pattern})$")).as_py())


def is_whole(column: Values) -> bool:
    return all_match(column, r"-?\d+")


def is_numeric(column: Values) -> bool:
    return all_match(column, r"[-+−]?[\d.,]*\d[\d.,]*([eE][-+]?\d+)?|(?i:nan?|null)")


def is_flags(column: Values) -> bool:
    return all_match(column, r"[01](\.0*)?|(?i:true|false)")


def could_be_ids(column: Values) -> bool:
    """Whether a column has a different value in every row, and these are not measurements."""
    cells = sample(column)
    if not 0 < len(cells) == len(cells.unique()) or (is_numeric(column) and not is_whole(column)):
        return False
    return len(column.unique()) == len(column)


def is_counter(column: Values) -> bool:
    """Whether a column numbers its rows, from 0 or from 1."""
    if not len(column) or not is_whole(column[:1]):
        return False
    first, last = (as_text(column[at:][:1])[0].as_py() for at in (0, -1))
    if first not in ("0", "1") or last != str(int(first) + len(column) - 1):
        return False
    return as_text(column).equals(counted(len(column), int(first)))


def is_time(column: Values) -> bool:
    """Whether a column's numbers all lie in the range of years, of dates or of Unix times."""
    if not all_match(column, r"\d+(\.\d*)?([eE]\+?\d+)?"):
        return False
    values = sample(column).cast(pa.float64()).to_numpy()
    return any(low <= values.min() and values.max() <= high for low, high in _TIMES)


def counted(count: int, first: int = 0) -> Values:
    """The ids of nodes that are numbered from ``first``."""
    return as_text(pa.chunked_array([np.arange(first, first + count)]))


def whole_range(columns: list[Values]) -> tuple[int, int] | None:
    """The lowest and the highest value in some columns, if they hold only whole numbers."""
    try:
        bounds = [pc.min_max(column.cast(pa.int64())).as_py() for column in columns]
        return min(each["min"] for each in bounds), max(each["max"] for each in bounds)
    except (pa.ArrowException, TypeError):  # text, or no values at all
        return None


def joined(columns: list[Values]) -> Values:
    """Several columns of ids as one, of text."""
    return pa.chunked_array([c for column in columns for c in as_text(column).chunks], pa.string())
