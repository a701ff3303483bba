"""Deciding whether ``--data.graph`` is the name of a data set or a path."""

import difflib
import re
from pathlib import Path

from d2gcn_pl.data.named import catalogue
from d2gcn_pl.errors import InputError

SYNTHETIC = "synthetic"
_DOWNLOADED = {"raw", "processed", "split", "mapping", "RELEASE_v1.txt"}  # by PyG or OGB
_RUN_FILE = re.compile(  # TensorBoard's projector names its folders with digits
    r"checkpoints|(config|hparams|resolved)\.yaml|(inputs|metrics)\.json|events\..*|projector_.*|\d{5,}"
)


def is_name(given: str) -> bool:
    """Whether ``given`` names a public data set or the generator."""
    return given.lower() == SYNTHETIC or catalogue.find(given) is not None


def unambiguous(given: str) -> str:
    """Respell a data set's name if the user has a file of that name. A path is left as it is."""
    if not is_name(given) or not _may_be_own_graph(Path(given)):
        return given
    spellings = given.title(), given.lower(), given.upper(), f"{given}_"
    return next((name for name in spellings if is_name(name) and not Path(name).exists()), given)


def check_unambiguous(name: str) -> None:
    """Refuse a name that is also the path of what may be the user's own graph."""
    if not _may_be_own_graph(path := Path(name)):
        return
    named, spelling = catalogue.find(name), unambiguous(name)
    ours = f"the public data set {named.name}" if named else "the generated graph"
    remedy = "rename yours" if spelling == name else f"write {spelling}"
    raise InputError(
        f"data.graph is {name}, which is both {ours} and your own {path.absolute()}; write "
        f"./{name} for yours, or {remedy} for {ours}."
    )


def not_found(given: str) -> InputError:
    """Make the error for a value that is neither a data set's name nor an existing path."""
    names = {catalogue.fold(named.name): named.name for named in catalogue.NAMED_SETS}
    names[SYNTHETIC] = SYNTHETIC
    close = [names[key] for key in difflib.get_close_matches(catalogue.fold(given), names)]
    remedy = f"did you mean {' or '.join(close)}?"
    if not close:
        remedy = f"the names are {', '.join(names.values())}."
    return InputError(f"{given!r} is neither a data set's name nor an existing path; {remedy}")


def _may_be_own_graph(path: Path) -> bool:
    """Whether a path exists and is not an empty, run or sweep folder, or a public data set."""
    if not path.is_dir():
        return path.exists()
    entries = {entry.name for entry in path.iterdir() if not entry.name.startswith(".")}
    if "trials" in entries or all(map(_RUN_FILE.fullmatch, entries)):
        return False
    public = (file for named in catalogue.NAMED_SETS for file in named.files)
    return not (entries <= _DOWNLOADED and any((path / file).is_file() for file in public))
