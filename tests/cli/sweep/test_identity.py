from d2gcn_pl.search.grid import Sweep
from tests.cli.sweep.test_grid import plan


def test_cells_that_differ_only_in_their_graph_share_no_trial(tmp_path):
    (path := tmp_path / "study.yaml").write_text(
        "grid:\n  data.graph: [Cora, CiteSeer]\nseeds: 1\n"
    )
    first, second = (trial for _, trial in plan(Sweep.read(path), tmp_path / "out"))
    assert first.config != second.config


def test_seeds_start_at_the_first_seed(tmp_path):
    (tmp_path / "sweep.yaml").write_text("grid: {data.graph: [Cora]}\nseeds: 2\nfirst_seed: 7\n")
    assert [trial.seed for _, trial in plan(Sweep.read(tmp_path / "sweep.yaml"), tmp_path)] == [
        7,
        8,
    ]
