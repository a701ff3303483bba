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


def test_ends_that_only_their_order_told_apart_are_later_matched_by_name(tmp_path):
    case, names = CASES["types"], {"source": "payer", "target": "payee"}
    (old_nodes, old_edges), (nodes, edges) = case.graph(), case.addition(1, 4, 16)
    old_edges, edges = old_edges.rename(columns=names), edges.rename(columns=names)
    own = SHORT | case.settings | {"data.directed": True, "data.task": case.labels}
    model = d2gcn_pl.fit((old_nodes, old_edges), own | {"trainer.default_root_dir": tmp_path / "a"})
    expected = model.predict_new(nodes, edges)
    pd.testing.assert_frame_equal(model.predict_new(nodes, edges[["payee", "payer"]]), expected)
    swapped, expected = (old_nodes, old_edges[["payee", "payer"]]), model.predict().p_x
    np.testing.assert_allclose(model.predict(swapped).p_x, expected, atol=1e-6)
    own |= {"init_from": model.folder, "model.lr": 0, "trainer.default_root_dir": tmp_path / "b"}
    np.testing.assert_allclose(d2gcn_pl.fit(swapped, own).predict().p_x, expected, atol=1e-5)


def test_a_short_list_of_whole_numbers_is_not_taken_for_indices(tmp_path):
    nodes, edges = CASES["structural"].graph()
    nodes.assign(id=range(len(nodes))).to_csv(tmp_path / "nodes.csv", index=False)
    edges.map(lambda name: int(name[1:]) // 10).to_csv(tmp_path / "edges.csv", index=False)
    np.save(tmp_path / "features.npy", np.random.default_rng(0).integers(9, size=(len(nodes), 4)))
    model = d2gcn_pl.fit(tmp_path, SHORT | {"trainer.default_root_dir": tmp_path / "run"})
    assert len(model.predict_new(pd.DataFrame({"id": ["new"], "features": [[3, 0, 2, 1]]}))) == 1
    with pytest.raises(InputError, match=r"takes 4 numbers for each node, and .* has 3"):
        model.predict_new(pd.DataFrame({"id": ["new"], "features": [[3, 0, 2]]}))


def test_reasons_and_exports_are_of_the_graph_that_is_served(tmp_path):
    nodes, edges = CASES["sage"].graph()
    (folder := tmp_path / "graph").mkdir()
    nodes.to_csv(folder / "nodes.csv", index=False)
    edges.to_csv(folder / "edges.csv", index=False)
    run = d2gcn_pl.fit(folder, SHORT | {"trainer.default_root_dir": tmp_path / "run"}).folder
    model = d2gcn_pl.load(run)
    served = model.predict(nodes=["n0"]).p_x[0]
    nodes.assign(a=-nodes.a)[::-1].to_csv(folder / "nodes.csv", index=False)
    edges[:100].to_csv(folder / "edges.csv", index=False)
    assert model.explain(["n0"], label="x", top=1).prediction[0] == pytest.approx(served, abs=1e-5)
    assert model.tensors()["edge_index"].shape[1] > 200


def test_a_model_without_its_graph_gives_a_remedy_for_new_nodes(trained):
    with pytest.raises(InputError, match="for predict_new, fit on files"):
        d2gcn_pl.load(trained("residual").folder).predict_new(NODES, EDGES)
