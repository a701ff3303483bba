"""The README's figures and the API reference are up to date. `make docs` regenerates them."""

import shutil
from importlib import import_module

import pytest

import d2gcn_kernels
import d2gcn_pl
from docs.generate import ROOT, few_labels, readme


@pytest.fixture(scope="module")
def api():
    pytest.importorskip("griffe")
    return import_module("docs.generate.api")


@pytest.mark.parametrize("page", [readme, few_labels])
def test_a_page_shows_the_recorded_results(page):
    assert page.PATH.read_text(encoding="utf-8") == page.render(), "Run `make docs`."


def test_new_results_change_the_readme(tmp_path):
    results = shutil.copytree(ROOT / "docs" / "results", tmp_path / "results")
    (results / "pyg_gcn.csv").write_text("graph,test/acc\nA,0.5\nA,0.7\nB,0.1\nB,0.1\nC,1\n")
    (results / "default_recipe.csv").write_text(
        "graph,negatives,test/acc\nA,DPP,0.7\nA,DPP,0.8\nA,DPP,0.9\nA,DPP,\nA,none,0.5\n"
        "A,none,0.5\nB,DPP,0.2\nB,DPP,0.2\nB,none,0.3\nB,none,0.3\n"
    )
    assert (
        "| A | 80.0 ± 10.0 | 50.0 ± 0.0 | 60.0 ± 14.1 |\n"
        "| B | 20.0 ± 0.0 | 30.0 ± 0.0 | 10.0 ± 0.0 |\n"
        "| Mean | 50.0 | 40.0 | 35.0 |\n"
    ) in readme.render(results)


def test_the_api_reference_matches_the_source(api):
    assert api.PATH.read_text(encoding="utf-8") == api.render(), "Run `make docs`."


def test_the_api_reference_has_every_exported_name(api):
    page = api.PATH.read_text(encoding="utf-8")
    for module in (d2gcn_pl, d2gcn_kernels, import_module("d2gcn_pl.negatives")):
        assert [name for name in module.__all__ if page.count(f"\n### `{name}`\n") != 1] == []
    assert "#### `Sampler.sample`" in page and "#### `D2GCNConv.forward`" in page
