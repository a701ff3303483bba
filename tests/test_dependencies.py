import ast
import re
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

import pytest
from packaging.requirements import Requirement

ROOT = Path(__file__).parents[1]
OURS = [ROOT / "d2gcn_pl", ROOT / "kernels" / "d2gcn_kernels"]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]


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
    requirements = PROJECT["dependencies"] + PROJECT["optional-dependencies"]["text"]
    declared, homes = set(map(name_of, requirements)), packages_distributions()
    outside = {module.partition(".")[0] for module in imported_modules()}
    outside -= {*sys.stdlib_module_names, *(package.name for package in OURS)}
    undeclared = {m for m in outside if declared.isdisjoint(map(name_of, homes.get(m, [m])))}
    assert undeclared == {"triton"}  # which CUDA builds of torch bring, and only GPUs need


@pytest.mark.parametrize(
    ("name", "version"),
    [
        ("jsonargparse", "4.49.0"),  # no fit starts
        ("scipy", "1.13.0"),  # its CSR constructor leaves indices unsorted
        ("torch", "2.16.0"),  # PyG cannot be imported
    ],
)
def test_a_version_that_is_known_to_break_cannot_be_installed(name, version):
    (requirement,) = [each for each in PROJECT["dependencies"] if name_of(each) == name]
    assert version not in Requirement(requirement).specifier


def test_all_that_the_oldest_environment_installs_has_a_lowest_version():
    requirements = [*PROJECT["dependencies"], *PROJECT["optional-dependencies"]["test"]]
    assert [requirement for requirement in requirements if ">=" not in requirement] == []
