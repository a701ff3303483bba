"""Node classification with D2GCN and exact DPP negatives.

Names load on first use, so that ``--help`` pays for neither torch nor Lightning.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from d2gcn_pl.inference.model import Model, load
    from d2gcn_pl.inference.smoothness import mad
    from d2gcn_pl.inference.suggest.table import suggest
    from d2gcn_pl.loading.module import GraphDataModule
    from d2gcn_pl.negatives import draw_negatives
    from d2gcn_pl.nn import D2GCN, D2GCNConv
    from d2gcn_pl.runs.fit import fit
    from d2gcn_pl.search.tuning.job import tune
    from d2gcn_pl.settings import ModelSettings
    from d2gcn_pl.training.module import D2GCNModule

__version__ = "0.3.0"
__all__ = [
    "D2GCN",
    "D2GCNConv",
    "D2GCNModule",
    "GraphDataModule",
    "Model",
    "ModelSettings",
    "draw_negatives",
    "fit",
    "load",
    "mad",
    "suggest",
    "tune",
]

_HOMES = {
    "D2GCN": "nn",
    "D2GCNConv": "nn",
    "D2GCNModule": "training.module",
    "GraphDataModule": "loading.module",
    "Model": "inference.model",
    "ModelSettings": "settings",
    "draw_negatives": "negatives",
    "fit": "runs.fit",
    "load": "inference.model",
    "mad": "inference.smoothness",
    "suggest": "inference.suggest.table",
    "tune": "search.tuning.job",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
