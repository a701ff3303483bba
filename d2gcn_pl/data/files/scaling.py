"""scikit-learn's scalers, with their fitted values kept as plain data.

Each kind of numeric column has its own:

- ``flag``: only 0 and 1, which stay as they are.
- ``sparse``: mostly zero. Logarithms over their largest, so zeros stay zeros.
- ``skewed``: heavy tails. Quantiles, centred and spread to variance 1.
- ``number``: any other. Mean 0 and variance 1.

A missing value becomes 0, which is the mean or the median where values are centred.
"""

from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.preprocessing import MaxAbsScaler, QuantileTransformer, StandardScaler

from d2gcn_pl.data.edge_weights import HEAVY_KURTOSIS

Spec = dict[str, Any]
SPARSE_SHARE = 0.25  # of values that are not zero, at most
_QUANTILES = 101


def fit_column(values: np.ndarray) -> Spec:
    """Choose and fit the scaler of a column, which is NaN where missing."""
    known = values[~np.isnan(values)]
    spec: Spec = {"missing": len(values) - len(known)}
    if np.all((known == 0) | (known == 1)):
        return spec | {"kind": "flag"}
    if np.count_nonzero(known) <= SPARSE_SHARE * len(known):
        return spec | fit_sparse(known[:, None])
    standard = StandardScaler().fit(known[:, None])
    if np.mean(np.square(np.square((known - standard.mean_) / standard.scale_))) < HEAVY_KURTOSIS:
        return spec | {"kind": "number", "fitted": _fitted(standard, "mean_", "scale_")}
    ranks = QuantileTransformer(n_quantiles=min(_QUANTILES, len(known)), subsample=None)
    fitted = _fitted(ranks.fit(known[:, None]), "quantiles_", "references_")
    return spec | {"kind": "skewed", "fitted": fitted}


def fit_sparse(values: Any) -> Spec:
    """Fit the scaler of mostly-zero columns, dense or sparse."""
    return {"kind": "sparse", "fitted": _fitted(MaxAbsScaler().fit(_log(values)), "scale_")}


def scale(spec: Spec, values: Any) -> Any:
    """Apply a fitted scaler to a matrix of the width that it was fitted to."""
    if spec["kind"] == "sparse":
        values = _restored(MaxAbsScaler(), spec).transform(_log(values))
    elif spec["kind"] == "skewed":
        values = (_restored(QuantileTransformer(), spec).transform(values) - 0.5) * np.sqrt(12)
    elif spec["kind"] == "number":
        values = _restored(StandardScaler(), spec).transform(values)
    return values if sp.issparse(values) else np.where(np.isnan(values), 0, values)


def _log(values: Any) -> Any:
    if sp.issparse(values):
        return sp.csr_array((_log(values.data), values.indices, values.indptr), values.shape)
    return np.copysign(np.log1p(np.abs(values, dtype=np.float64)), values)


def _fitted(scaler: Any, *names: str) -> dict[str, Any]:
    return {name: getattr(scaler, name).tolist() for name in names}


def _restored(scaler: Any, spec: Spec) -> Any:
    for name, values in spec["fitted"].items():
        setattr(scaler, name, np.array(values))
    return scaler
