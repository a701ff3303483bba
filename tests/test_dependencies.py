import ast
import re
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

ROOT = Path(__file__).parents[1]
OURS = [ROOT / "d2gcn_pl", ROOT / "kernels" / "d2gcn_kernels"]


def name_of(requirement):
    return re.match(r"[\w-]+", requirement)[0].lower().replace("_", "-")


def imported_modules():
    for file in (file for package in OURS for file in package.rglob("*.py")):
        for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and not node.level:
                yield node.module


def test_every_import_is_a_declared_dependency():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    declared, homes = set(map(name_of, project["dependencies"])), packages_distributions()
    outside = {module.partition(".")[0] for module in imported_modules()}
    outside -= {*sys.stdlib_module_names, *(package.name for package in OURS)}
    undeclared = {m for m in outside if declared.isdisjoint(map(name_of, homes.get(m, [m])))}
    assert undeclared == {"triton"}  # which CUDA builds of torch bring, and only GPUs need
