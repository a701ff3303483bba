"""Limits on how far a compressed file may expand, which are checked before it fills memory."""

import io
import struct
import zipfile
import zlib
from pathlib import Path
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from d2gcn_pl.errors import InputError

MAX_RATIO = 100
FREE_BYTES = 2**25  # up to this size, any ratio is allowed
# A wide table of features is often nearly all zeros, and then expands several hundred times.
WIDE = 100
FREE_WIDE_TEXT_BYTES = 2**29
FREE_WIDE_ARRAY_BYTES = 2**31
_BYTES_A_VALUE = 4  # for each value in Parquet, not counting any text
_FEW_COLUMNS = 4
_BUFFER_BYTES = 2**20
_FREE_ROWS = 2**22  # a stored sparse matrix may declare this many, however few entries it has
_MATLAB_HEADER, _MATLAB_COMPRESSED = 128, 15


def check_expansion(path: Path, packed: int, unpacked: int, free: int, remedy: str) -> None:
    """Refuse a file if it expands to over ``free`` bytes and over the allowed ratio."""
    if unpacked > max(free, MAX_RATIO * packed):
        raise InputError(
            f"{path.name} expands to over {free // 2**20:,} MiB and to over {MAX_RATIO} times its "
            f"size, which is the limit; if the file is not damaged, {remedy}."
        )


def open_bytes(path: Path, columns: int = 1) -> Any:
    """Open a file as bytes, through gzip if it ends in .gz. More ``columns`` may expand more."""
    if path.suffix.lower() != ".gz":
        return pa.input_stream(path, compression=None)
    return io.BufferedReader(_Gunzipped(path, columns), _BUFFER_BYTES)


class _Gunzipped(io.RawIOBase):
    """A gzip stream that stops as soon as the part read so far has expanded too much."""

    def __init__(self, path: Path, columns: int) -> None:
        self._path, self._columns, self._size = path, columns, 0
        self._free = FREE_WIDE_TEXT_BYTES if columns >= WIDE else FREE_BYTES
        self._packed = pa.OSFile(str(path))
        self._unpacked = pa.CompressedInputStream(self._packed, "gzip")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        count = self._unpacked.readinto(buffer)
        cells = 0
        if self._columns > _FEW_COLUMNS:  # a blank line of one byte becomes a whole row of cells
            text = np.frombuffer(buffer, np.uint8, count)
            cells = self._columns * max(int(np.count_nonzero(text == end)) for end in b"\r\n")
        self._size += max(count, cells)
        remedy = "decompress it first"
        check_expansion(self._path, self._packed.tell(), self._size, self._free, remedy)
        return count

    def close(self) -> None:
        if hasattr(self, "_unpacked"):  # unless the file could not be opened
            self._unpacked.close()
        super().close()


def check_archive(path: Path, remedy: str) -> None:
    """Check a workbook or an .npz by its members' declared sizes, which zipfile enforces."""
    with zipfile.ZipFile(path) as archive:
        total, narrow = 0, 0
        for member in archive.infolist():
            with archive.open(member) as stream:
                is_wide = member.filename.endswith(".npy") and _is_wide_array(stream)
            total += member.file_size
            narrow += 0 if is_wide else member.file_size
    check_expansion(path, path.stat().st_size, narrow, FREE_BYTES, remedy)
    check_expansion(path, path.stat().st_size, total, FREE_WIDE_ARRAY_BYTES, remedy)


def _is_wide_array(stream: IO[bytes]) -> bool:
    if np.lib.format.read_magic(stream) != (1, 0):  # later versions are for structured arrays
        return False
    shape, _, _ = np.lib.format.read_array_header_1_0(stream)
    return len(shape) == 2 and min(shape) >= WIDE


def check_parquet(path: Path) -> None:
    """Check a Parquet file by its counts of values, and by the texts in its dictionaries."""
    from pyarrow import parquet

    metadata = parquet.read_metadata(path)
    chunks = [
        (group, metadata.row_group(group).column(column))
        for group in range(metadata.num_row_groups)
        for column in range(metadata.num_columns)
    ]
    values = sum(chunk.num_values for _, chunk in chunks)
    is_wide = metadata.num_rows >= WIDE and values >= WIDE * metadata.num_rows
    free = FREE_WIDE_ARRAY_BYTES if is_wide else FREE_BYTES
    packed, remedy = path.stat().st_size, "save it as CSV"
    size = _BYTES_A_VALUE * values + sum(chunk.total_uncompressed_size for _, chunk in chunks)
    check_expansion(path, packed, size, free, remedy)

    # A dictionary holds each text once, however often it is repeated.
    texts = [
        (group, chunk)
        for group, chunk in chunks
        if chunk.physical_type == "BYTE_ARRAY" and chunk.has_dictionary_page
    ]
    names = sorted({chunk.path_in_schema for _, chunk in texts})
    with parquet.ParquetFile(path, metadata=metadata, read_dictionary=names) as file:
        for group, chunk in texts:
            where = {"row_groups": [group], "columns": [chunk.path_in_schema]}
            batches = (_leaf(batch[0]) for batch in file.iter_batches(1, **where))
            if (first := next(batches, None)) is None or not pa.types.is_dictionary(first.type):
                continue
            longest = pc.max(pc.binary_length(first.dictionary)).as_py()
            if longest and longest * chunk.num_values <= MAX_RATIO * chunk.total_compressed_size:
                continue
            for column in (_leaf(batch[0]) for batch in file.iter_batches(**where)):
                lengths = pc.binary_length(column.dictionary).take(column.indices)
                size += pc.sum(lengths).as_py() or 0
            check_expansion(path, packed, size, free, remedy)


def _leaf(column: pa.Array) -> pa.Array:
    """Return the values inside any nested lists and structs."""
    while pa.types.is_nested(column.type) and not pa.types.is_map(column.type):
        column = column.field(0) if pa.types.is_struct(column.type) else column.flatten()
    return column


def check_sparse(matrix: Any) -> Any:
    """Return a stored sparse matrix, unless it declares far more rows than it has entries."""
    if matrix.shape[0] > max(_FREE_ROWS, MAX_RATIO * matrix.nnz):
        raise InputError(
            f"A stored sparse matrix has {matrix.shape[0]:,} rows for {matrix.nnz:,} entries, and "
            f"the limit is {_FREE_ROWS:,} rows or {MAX_RATIO} an entry; correct its shape."
        )
    if hasattr(matrix, "check_format"):
        matrix.check_format(full_check=True)  # SciPy trusts indices, and would crash on bad ones
    return matrix


def check_matlab(path: Path, shapes: list[tuple[int, ...]]) -> None:
    """Check a MATLAB file by expanding each compressed variable, without keeping the result."""
    is_wide = any(len(shape) == 2 and min(shape) >= WIDE for shape in shapes)
    size, packed, free = 0, path.stat().st_size, FREE_WIDE_ARRAY_BYTES if is_wide else FREE_BYTES
    with path.open("rb") as file:
        order = "<" if file.read(_MATLAB_HEADER).endswith(b"IM") else ">"
        while len(tag := file.read(8)) == 8:
            kind, length = struct.unpack(f"{order}II", tag)
            data, stream = file.read(min(length, packed)), zlib.decompressobj()
            for start in range(0, len(data) if kind == _MATLAB_COMPRESSED else 0, 2**14):
                size += len(stream.decompress(data[start : start + 2**14]))
                check_expansion(path, packed, size, free, "save it without compression")
