"""Install the wheel, the sdist and the git URL, each in a new environment, and train with each.

The environments borrow their dependencies from the one that runs this, unless --download is given.
"""

import argparse
import json
import os
import stat
import subprocess
import sys
import sysconfig
import tarfile
import tempfile
import venv
import zipfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
WHEEL_FOLDERS = {"d2gcn_pl/": "d2gcn_pl/", "kernels/": "", "configs/": "d2gcn_pl/configs/"}
ENVIRONMENT = {key: value for key, value in os.environ.items() if key != "PYTHONPATH"}
# Root could otherwise write where permissions forbid it.
AS_A_USER = ["setpriv", "--bounding-set=-dac_override", "--inh-caps=-all"] * (os.geteuid() == 0)


def run(*command: object, cwd: Path = ROOT, env: dict[str, str] = ENVIRONMENT) -> str:
    words = [str(word) for word in command]
    return subprocess.check_output(words, cwd=cwd, env=env, text=True).strip()


def build(folder: Path) -> tuple[Path, Path]:
    """The wheel and the sdist, which must hold the files that git tracks and no others."""
    run(sys.executable, "-m", "hatchling", "build", "--directory", folder)
    (wheel,), (sdist,) = folder.glob("*.whl"), folder.glob("*.tar.gz")
    tracked = set(run("git", "ls-files").splitlines())
    with tarfile.open(sdist) as tar:
        packed = {name.partition("/")[2] for name in tar.getnames()} - {"PKG-INFO"}
    assert packed == tracked, f"the sdist and git differ in {packed ^ tracked}"
    wanted = {
        inside + name.removeprefix(outside)
        for name in tracked
        for outside, inside in WHEEL_FOLDERS.items()
        if name.startswith(outside)
    }
    with zipfile.ZipFile(wheel) as archive:
        packed = {name for name in archive.namelist() if ".dist-info/" not in name}
    assert packed == wanted, f"the wheel and git differ in {packed ^ wanted}"
    return wheel, sdist


def install(source: object, folder: Path, download: bool) -> Path:
    """Install into a new environment, which is then made read-only. Returns its interpreter."""
    venv.create(folder, symlinks=True)
    python, (packages,) = folder / "bin" / "python", folder.glob("lib/*/site-packages")
    pip = sys.executable, "-m", "pip", "--python", python
    options = ["--constraint", ROOT / "constraints.txt"] if download else ["--no-deps"]
    run(*pip, "install", "--quiet", *options, source)
    if not download:
        (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    run(*pip, "check")
    for path in (folder, *folder.rglob("*")):
        if not path.is_symlink():
            path.chmod(path.stat().st_mode & ~stat.S_IWUSR)
    return python


def train(python: Path, folder: Path, home: Path) -> float:
    """Train from a shipped config in an empty folder, and return the test accuracy."""
    folder.mkdir()
    env = {"PATH": os.environ["PATH"], "HOME": str(home)}
    env |= {key: os.environ[key] for key in ("OMP_NUM_THREADS",) if key in os.environ}
    find = "import importlib.util as u; print(u.find_spec('d2gcn_kernels').origin)"
    assert Path(run(python, "-c", find, cwd=folder, env=env)).is_relative_to(python.parents[1])
    flags = "--config=configs/demo.yaml", "--trainer.max_epochs=40", "--trainer.default_root_dir=."
    run(*AS_A_USER, python, "-m", "d2gcn_pl", "fit", *flags, cwd=folder, env=env)
    return json.loads((folder / "metrics.json").read_text())["test/acc"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--download", action="store_true", help="install the dependencies too")
    download = parser.parse_args().download
    if changes := run("git", "status", "--porcelain"):
        sys.exit(f"Commit these first, as the git URL installs the last commit:\n{changes}")
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        wheel, sdist = build(scratch / "dist")
        (home := scratch / "home").mkdir()
        (locked := scratch / "read-only home").mkdir(mode=0o500)
        url = f"git+{ROOT.as_uri()}@{run('git', 'rev-parse', 'HEAD')}"
        routes = {"wheel": (wheel, home), "sdist": (sdist, locked), "git": (url, home)}
        for route, (source, own_home) in routes.items():
            python = install(source, scratch / f"{route}-environment", download)
            accuracy = train(python, scratch / f"{route}-run", own_home)
            print(f"{route}, with a {own_home.name}: test accuracy {accuracy:.3f}", flush=True)
            assert accuracy > 0.5, "the model did not learn"
        assert not any(locked.iterdir()), "the read-only home could be written"


if __name__ == "__main__":
    main()
