"""Reading graphs in PyG's layout: ``x``, ``edge_index``, ``y`` and masks.

Named data sets need only :func:`from_fields`. A user's ``Data`` or ``HeteroData`` goes through
:mod:`.objects`, which shares the reading of edges with files, and so imports more.
"""

from d2gcn_pl.data.pyg.fields import from_fields

__all__ = ["from_fields"]
