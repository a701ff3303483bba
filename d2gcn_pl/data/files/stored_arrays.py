"""Opening files of arrays: NumPy's, SciPy's sparse matrices, Matrix Market and MATLAB."""

import io
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import scipy.io
import scipy.sparse as sp

from d2gcn_pl.data.files.expansion import check_archive, check_matlab, check_sparse, open_bytes
from d2gcn_pl.data.files.locate import suffix
from d2gcn_pl.errors import InputError


@contextmanager
def open_arrays(path: Path, name: str) -> Iterator[Mapping[str, Any]]:
    """Open a file as named arrays. If it holds a single array with no name, that is ``name``."""
    match suffix(path):
        case ".npy":
            yield {name: np.load(path)}
        case ".mtx":
            yield {name: _read_matrix_market(path)}
        case ".mat":
            yield _read_matlab(path)
        case _:
            check_archive(path, "save it without compression")
            with np.load(path) as archive:
                yield {name: check_sparse(sp.load_npz(path))} if "format" in archive else archive


def says_symmetric(path: Path) -> bool:
    """Whether a file is a Matrix Market file that stores half of a symmetric matrix."""
    if suffix(path) != ".mtx":
        return False
    with open_bytes(path) as stream:
        return b" symmetric" in stream.read(100).partition(b"\n")[0].lower()


def _read_matrix_market(path: Path) -> Any:
    with open_bytes(path) as stream:
        content = stream.read()
    if (entries := scipy.io.mminfo(io.BytesIO(content))[2]) > len(content):
        raise InputError(
            f"{path.name} declares {entries:,} entries, but is too short to hold them."
        )
    matrix = scipy.io.mmread(io.BytesIO(content), spmatrix=False)
    return check_sparse(matrix) if sp.issparse(matrix) else matrix


def _read_matlab(path: Path) -> dict[str, Any]:
    try:
        check_matlab(path, [shape for _, shape, _ in scipy.io.whosmat(path)])
        content = scipy.io.loadmat(path, squeeze_me=True, spmatrix=False)
    except NotImplementedError:
        raise InputError(f"{path.name} is of MATLAB's version 7.3; save it with -v7.") from None
    except (scipy.io.matlab.MatReadError, TypeError) as error:
        raise ValueError(error) from error
    arrays = {name: value for name, value in content.items() if not name.startswith("__")}
    for name, value in arrays.items():
        if sp.issparse(value):
            check_sparse(value)
        elif np.asarray(value).dtype.kind == "U":  # which MATLAB pads with spaces
            arrays[name] = np.char.strip(value)
    return arrays
