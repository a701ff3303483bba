"""Public data sets, loaded by name and downloaded on first use."""

from pathlib import Path

import platformdirs

from d2gcn_pl.data.named.catalogue import NamedSet
from d2gcn_pl.data.named.download import download_missing
from d2gcn_pl.data.pyg import from_fields
from d2gcn_pl.data.splits import SplitOptions
from d2gcn_pl.errors import InputError
from d2gcn_pl.graph import Graph


def raw_files(named: NamedSet, root: str | None) -> list[Path]:
    """Return the paths of a data set's files under ``root``, downloading any that are missing."""
    folder = Path(root or platformdirs.user_data_dir("d2gcn_pl")).expanduser() / named.folder
    download_missing(named, folder)
    return [(folder / file).absolute() for file in named.files]


def read_named(named: NamedSet, files: list[Path], split: SplitOptions) -> Graph:
    """Read a data set from its :func:`raw_files`."""
    try:
        fields = named.read(*files)
    except MemoryError:
        raise
    except Exception as error:  # a truncated or wrong file can raise any exception
        raise InputError(
            f"Cannot read {named.name} from {files[0].parent} ({error}); delete that folder to "
            "download it again."
        ) from error
    return from_fields(fields, split)
