from pathlib import Path
from unittest.mock import Mock, patch

import pytest
import yaml

from d2gcn_pl.errors import InputError
from d2gcn_pl.search import trials
from d2gcn_pl.search.grid import Sweep
from d2gcn_pl.search.shards import own_shard

PAPER = Path(__file__).parents[3] / "configs" / "paper"


def read(tmp_path, text, *flags):
    (tmp_path / "sweep.yaml").write_text(text)
    return Sweep.read(tmp_path / "sweep.yaml", flags)


def plan(sweep, output):
    """Plan without reading any graph."""
    with patch.object(trials, "load_graph", return_value=Mock(fingerprint=0)):
        return trials.plan(sweep, output, {})


def settings_of(trial):
    return yaml.safe_load(trial.config.read_text())


def test_options_beat_flags_which_beat_settings_which_beat_configs(tmp_path):
    (tmp_path / "base.yaml").write_text("model: {alpha: 0.1, theta: 0.1, lr: 0.1, omega: 0.1}")
    text = """
        settings: {data.graph: synthetic, model: {theta: 0.2, lr: 0.2, omega: 0.2}}
        grid:
          model.omega: [4e-1]
          base: {few: {config: base.yaml, seeds: 1}, many: {}}
        seeds: 2
    """
    planned = plan(read(tmp_path, text, "--model.lr", "0.3", "--model.omega=0.3"), tmp_path)
    assert [(cell.labels["base"], t.seed) for cell, t in planned] == [
        ("few", 0),
        ("many", 0),
        ("many", 1),
    ]
    model = settings_of(planned[0][1])["model"]
    assert [model[key] for key in ("alpha", "theta", "lr", "omega")] == [0.1, 0.2, 0.3, 0.4]


def test_a_trial_is_named_after_its_settings_however_they_are_spelt(tmp_path):
    text = """
        settings: {data.graph: synthetic, model.omega: 1}
        seeds: 1
        grid:
          case: {a: {}, b: {model: {omega: 1.0}}, c: {data.root: elsewhere}, d: {model.omega: 2}}
    """
    a, b, c, d = (trial for _, trial in plan(read(tmp_path, text), tmp_path))
    assert a == b == c != d


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "the file is None"),
        ("grid: [", "Cannot use the sweep"),
        ("seeds: 3", "grid is None; give a mapping"),
        ("{grid: {a: [1]}, seed: 3}", "a key is 'seed'"),
        ("{grid: {a: [1]}, format_version: 2}", "format_version is 2"),
        ("grid: {a: []}", r"axis a is \[\]"),
        ("grid: {a: [1, 1]}", "repeats an option"),
        ("grid: {a: {b: 3}}", "option b of a is 3"),
        ("{grid: {a: [1]}, seeds: 0}", "seeds is 0"),
        ("{grid: {a: [1]}, first_seed: -1}", "first_seed is -1"),
        ("{grid: {a: [1]}, seeds: [0, 1]}", "give a count"),
        ("{grid: {a: [1, 2]}, seeds: 99999}", "the number of trials is 199998"),
        ("{grid: {a: [1]}, splits: 0}", "splits is 0"),
        ("{grid: {a: {b: {splits: all}}}}", "splits is 'all'; give a count"),
        ("{grid: {a: [1, 2]}, splits: 99999, seeds: 1}", "over 100000 trials"),
        ("{grid: {data.split.index: [0, 1]}, splits: 2}", "both set data.split.index"),
        ("{grid: {a: {b: {data.split: {index: 1}}}}, splits: 2}", "both set data.split.index"),
        ("grid: {seed_everything: [1, 2]}", "use seeds"),
        ("{grid: {a: [1]}, control: {a: 2}}", "control's a is '2'"),
        ("{grid: {a: [1]}, control: {b: 1}}", "control's axis is 'b'"),
        ("{grid: {a: [1], b: [1]}, split_by: b}", r"split_by is 'b'; choose from \['a'\]"),
        ("{grid: {a: [1]}, metrics: test/acc}", "give a list"),
    ],
)
def test_a_faulty_file_is_refused(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, text)


@pytest.mark.parametrize(
    ("axis", "message"),
    [
        ("model.nun_layers: [2]", "did you mean model.num_layers"),
        ("model.num_layers: [2, many]", "at {'model.num_layers': 'many'}"),
        ("trainer.devices: [1, 2]", "one device"),
    ],
)
def test_a_faulty_cell_is_refused_before_training(tmp_path, axis, message):
    with pytest.raises(InputError, match=message):
        plan(read(tmp_path, f"grid: {{{axis}}}", "--data.graph=synthetic"), tmp_path)


def test_the_papers_sweeps_share_their_control_and_name_the_right_samplers(tmp_path):
    controls, samplers = set(), {}
    for path in (PAPER / "sweeps").glob("*.yaml"):
        sweep = Sweep.read(path)
        if sweep.name == "depth":
            sweep.cells[:] = [c for c in sweep.cells if {"CiteSeer", "5"} < {*c.labels.values()}]
        for cell, trial in plan(sweep, tmp_path):
            if trial.seed == 0 and "method" in cell.labels:
                samplers[cell.labels["method"]] = settings_of(trial)["data"]["negatives"]
            if cell.labels == sweep.control or cell.labels.get("method") == "D2GCN":
                controls.add(trial)
    assert len(controls) == 10
    assert samplers["GCN"] is None
    assert [samplers[name]["init_args"]["pool"] for name in ("RGCN", "D2GCN")] == ["global", "dfs"]


def slurm(task, first, last, step, count):
    values = {"ID": task, "MIN": first, "MAX": last, "STEP": step, "COUNT": count}
    return {f"SLURM_ARRAY_TASK_{name}": str(value) for name, value in values.items()}


@pytest.mark.parametrize("tasks", [range(1), range(4), range(1, 4), range(5, 20, 3)])
def test_a_job_array_runs_each_trial_once(tasks):
    shape = tasks[0], tasks[-1], tasks.step, len(tasks)
    parts = [range(23)[own_shard(None, slurm(task, *shape))] for task in tasks]
    assert sorted(trial for part in parts for trial in part) == list(range(23))


def test_a_named_shard_beats_the_job_array():
    assert list(range(7)[own_shard("1/3", slurm(0, 0, 1, 1, 2))]) == [1, 4]


@pytest.mark.parametrize(
    ("given", "environment"), [("3/3", {}), ("1", {}), ("-1/2", {}), (None, slurm(5, 1, 7, 1, 3))]
)
def test_shards_that_would_miss_trials_are_refused(given, environment):
    with pytest.raises(InputError, match="--shard"):
        own_shard(given, environment)
