"""The tutorial on few labels, as written."""

import re
import shutil

import pandas as pd
import pytest

import d2gcn_pl
from tests.test_tutorial import ROOT, run


@pytest.mark.slow
def test_two_rounds_from_no_labels(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples" / "shop", tmp_path / "examples" / "shop")
    monkeypatch.chdir(tmp_path)
    page, names = (ROOT / "docs" / "few_labels.md").read_text(encoding="utf-8"), {}
    for language, code in re.findall(r"```(sh|python)\n(.*?)```", page, re.DOTALL):
        if language == "sh":
            assert run(code) == 0
        else:
            exec(code, names)
    rounds = [pd.read_csv(path, dtype=str) for path in tmp_path.glob("runs/new_shop/to_label*")]
    labelled = pd.concat(rounds).dropna(subset="label")["id"]
    assert sorted(map(len, rounds)) == [12, 18] and labelled.is_unique
    assert set(names["table"]["id"]).isdisjoint(labelled)
    truth = names["customers"].set_index("id")["label"].dropna().drop(labelled)
    predicted = d2gcn_pl.load("runs/round_2").predict(nodes=truth.index)
    assert (predicted["label"].to_numpy() == truth.to_numpy()).mean() > 0.7
