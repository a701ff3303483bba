"""The forms that a request may take, and the messages about those that are wrong."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest

import d2gcn_pl
from d2gcn_pl.cli.main import main
from d2gcn_pl.errors import InputError
from tests.serving.cases import CASES, SHORT

NODES, EDGES = CASES["residual"].addition(1, 4, 16)


@pytest.mark.parametrize(
    ("nodes", "edges", "words"),
    [
        (NODES.assign(id=["a", "n20", "b", "c"]), None, "row 2.*'n20' is in the graph already"),
        (NODES.assign(id=["a", "b", "a", "c"]), None, "row 3.*also the id in row 1"),
        (NODES.drop(columns="id"), None, "has no column id"),
        (NODES.drop(columns="colour"), None, "lacks the columns colour"),
        (NODES.assign(a="many"), None, "column a.*not a number"),
        (NODES[:0], None, "has no nodes"),
        (NODES.to_dict(), None, "nodes is a dict; give a pandas data frame"),
        (NODES, EDGES.assign(target="n21"), "'n21' is the id of neither an old nor a new node"),
        (NODES, EDGES.assign(source="n20", target="n30"), "and so is the other end"),
        (NODES, EDGES.drop(columns="weight"), "trained with edge weights"),
        (NODES, EDGES.assign(weight=-1), "is not a weight of 0 or more"),
    ],
)
def test_a_wrong_request_is_refused(trained, nodes, edges, words):
    with pytest.raises(InputError, match=words):
        trained("residual").predict_new(nodes, edges)


def test_new_nodes_may_all_lack_a_value_and_may_have_ids_as_their_index(trained):
    nodes = CASES["residual"].addition(0, 20, 0)[0].assign(a=np.nan, colour="unheard of")
    old_nodes, edges = CASES["residual"].graph()
    expected = trained("residual").predict((pd.concat([old_nodes, nodes]), edges), nodes.id)
    found = trained("residual").predict_new(nodes.set_index("id"))
    pd.testing.assert_frame_equal(found, expected, atol=1e-5)


def test_a_new_nodes_label_is_reported_but_is_no_input(trained):
    model = trained("residual")
    plain = model.predict_new(NODES, EDGES, coverage=0.8)
    labelled = model.predict_new(NODES.assign(label="y"), EDGES, coverage=0.8)
    assert labelled.p_y.to_numpy() == pytest.approx(plain.p_y.to_numpy(), abs=1e-6)
    assert labelled.disagreement.to_numpy() == pytest.approx(1 - plain.p_y.to_numpy(), abs=1e-6)
    assert labelled.label_set.equals(plain.label_set) and plain.known_label.isna().all()


def test_a_model_that_has_served_can_be_sent_to_another_process(trained):
    expected = trained("sage").predict(nodes=["n0"])
    found = pickle.loads(pickle.dumps(trained("sage"))).predict(nodes=["n0"])
    pd.testing.assert_frame_equal(found, expected, atol=1e-5)


def test_lists_of_feature_indices_and_the_command_line(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    nodes, edges = (frame.replace("n20", "007") for frame in CASES["structural"].graph())
    rng = np.random.default_rng(0)
    lists = {name: rng.choice(200, 5, replace=False).tolist() for name in [*nodes.id, "new"]}
    new = pd.DataFrame({"id": ["new"], "features": [lists["new"]]})
    links = pd.DataFrame({"source": "new", "target": ["007", "n0"]})
    joined = pd.concat([nodes, new[["id"]]]), pd.concat([edges, links])
    for name, (own_nodes, own_edges) in {"old": (nodes, edges), "joined": joined}.items():
        (folder := tmp_path / name).mkdir()
        own_nodes.to_csv(folder / "nodes.csv", index=False)
        own_edges.to_csv(folder / "edges.csv", index=False)
        (folder / "features.json").write_text(json.dumps({i: lists[i] for i in own_nodes.id}))
    model = d2gcn_pl.fit("old", SHORT | {"trainer.default_root_dir": "run"})
    expected = model.predict("joined").set_index("id").loc[["new", "007"]].reset_index()
    pd.testing.assert_frame_equal(model.predict_new(new, links), expected[:1], atol=1e-5)
    command = ["predict", "--ckpt_path=run/checkpoints/best.ckpt", "--output=out.parquet"]
    for flags in ([], ["--trainer.accelerator=cpu"]):
        assert main([*command, "--data.graph=joined", "--nodes=[new, 007]", *flags]) == 0
        pd.testing.assert_frame_equal(pd.read_parquet("out.parquet"), expected, atol=1e-5)
