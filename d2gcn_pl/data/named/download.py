"""Downloads that put a data set's files in place only once they have all arrived and been read."""

import shutil
import urllib.error
import zipfile
from pathlib import Path

from filelock import FileLock
from tqdm import tqdm

from d2gcn_pl.atomic import scratch_folder
from d2gcn_pl.data.named.catalogue import NamedSet
from d2gcn_pl.errors import InputError

TIMEOUT_SECONDS = 60


def download_missing(named: NamedSet, folder: Path) -> None:
    """Fetch the files that ``folder`` lacks. If it lacks none, nothing is written."""

    def missing() -> list[str]:
        return [file for file in named.files if not (folder / file).is_file()]

    try:
        if not missing():
            return
        folder.mkdir(parents=True, exist_ok=True)
        with FileLock(folder / ".download.lock"):
            if files := missing():  # another process may have fetched them meanwhile
                with scratch_folder(folder) as scratch:
                    _download(named, files, folder, scratch)
    except OSError as error:
        raise InputError(
            f"{named.name} is not in {folder}, and cannot be downloaded there ({error}); set "
            "data.root to a folder that holds it, or to a writable one."
        ) from error


def _download(named: NamedSet, files: list[str], folder: Path, scratch: Path) -> None:
    archive, url = scratch / "archive.zip", ""
    try:
        for file in files:
            url, target = named.url(Path(file).name), scratch / file
            target.parent.mkdir(parents=True, exist_ok=True)
            if not url.endswith(".zip"):
                _fetch(url, target, Path(file).name)
                continue
            if not archive.exists():
                _fetch(url, archive, named.name)
            _extract(archive, target)
        named.read(*((scratch if file in files else folder) / file for file in named.files))
    except Exception as error:  # a truncated or wrong file can raise any exception
        if isinstance(error, urllib.error.HTTPError):
            error.close()  # it holds the response
        raise InputError(
            f"Downloading {named.name} from {url} failed ({error}); try again, or put "
            f"{', '.join(files)} in {folder} yourself."
        ) from error
    for file in files:
        (folder / file).parent.mkdir(parents=True, exist_ok=True)
        (scratch / file).replace(folder / file)


def _fetch(url: str, target: Path, label: str) -> None:
    import pooch

    # pooch sets the bar's total once the server has sent it.
    with tqdm(total=1, desc=label, unit="B", unit_scale=True, leave=False, disable=None) as bar:
        download = pooch.HTTPDownloader(bar, chunk_size=2**16, timeout=TIMEOUT_SECONDS)
        download(url, target, None)


def _extract(archive: Path, target: Path) -> None:
    """Copy out the member with the target's name. The archive's own paths are never followed."""
    with zipfile.ZipFile(archive) as members:
        name = next((name for name in members.namelist() if Path(name).name == target.name), None)
        if name is None:
            raise OSError(f"the archive has no {target.name}")
        with members.open(name) as member, target.open("wb") as file:
            shutil.copyfileobj(member, file)
