"""Each command as a whole process beside the same work from Python, and start-up."""

import os
import shutil
import statistics
import tempfile
from functools import partial
from pathlib import Path

from benchmarks.epoch import fit_flags, metrics
from benchmarks.harness import Row, Setup, isolated, python, seconds
from benchmarks.workflow import EPOCHS, Workflow

SHOP = Path(__file__).parents[1] / "examples" / "shop"
command = partial(python, "-m", "d2gcn_pl")


def every_command(setup: Setup) -> list[Row]:
    nodes = setup.size(10_000, 500)
    from_python = isolated(_from_python, nodes)  # which also leaves the kernels cached
    with tempfile.TemporaryDirectory() as folder:
        flow, run = Workflow(Path(folder), nodes), Path(folder, "run")
        restore = "--ckpt_path", run / "checkpoints" / "best.ckpt", "--trainer.accelerator=cpu"
        arguments = {
            "convert": ("--data.graph", flow.files, "--output", flow.store),
            "inspect": ("--data.graph", flow.store),
            "fit": fit_flags(setup, str(flow.store), EPOCHS, run),
            "test": restore,
            "predict": (*restore, "--output", flow.predictions),
        }
        runs = {name: command(name, *args) for name, args in arguments.items()}
        assert f"{nodes:,}" in runs["inspect"][1]
        flow.check(metrics(run)["test/acc"])
        rows = [
            {"command": f"`{name}`", "process (s)": took, "from Python (s)": from_python[name]}
            for name, (took, _) in runs.items()
        ]
        took = sweep(Path(folder), str(flow.store), trials=4)
    return [*rows, {"command": "`sweep` of 4 such fits", "process (s)": took}]


def _from_python(nodes: int) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as folder:
        flow = Workflow(Path(folder), nodes)
        times = {name: seconds(step, repeats=1) for name, step in flow.steps.items()}
        flow.check(flow.accuracy)
    return times


def sweep(folder: Path, graph: str, trials: int, *options: str) -> float:
    """The seconds that a sweep over seeds takes."""
    plan, output = folder / "seeds.yaml", folder / "sweep"
    plan.write_text(f"grid: {{model.dropout: [0.5]}}\nseeds: {trials}\n")
    settings = "--data.graph", graph, f"--trainer.max_epochs={EPOCHS}", "--trainer.accelerator=cpu"
    took, _ = command("sweep", plan, "--output", output, *options, *settings)
    assert len(list(output.rglob("metrics.json"))) == trials
    shutil.rmtree(output)
    return took


def quick_commands(setup: Setup) -> list[Row]:
    """The commands take turns with a process that only imports torch."""
    with tempfile.TemporaryDirectory() as folder:
        command("fit", *fit_flags(setup, str(SHOP), 1, run := Path(folder, "run")))
        best, output = run / "checkpoints" / "best.ckpt", run / "predictions.csv"
        processes = {
            "torch": partial(python, "-c", "import torch"),
            "inspect": partial(command, "inspect", "--data.graph", SHOP),
            "predict": partial(command, "predict", "--ckpt_path", best, "--output", output),
        }
        turns = [
            {name: start()[0] for name, start in processes.items()} for _ in range(setup.size(5, 1))
        ]
        assert output.read_text().count("\n") == (SHOP / "nodes.csv").read_text().count("\n")
    took = {name: statistics.median(turn[name] for turn in turns) for name in processes}
    bare = took.pop("torch")
    return [
        {
            "command": f"`{name}`",
            "process (s)": own,
            "importing torch (s)": bare,
            "times that": own / bare,
        }
        for name, own in took.items()
    ]


def start_up(setup: Setup) -> list[Row]:
    """Compilation is what an empty cache adds to one epoch of ``fit`` on Cora."""
    helps = [command("--help") for _ in range(7)]
    assert "predict" in helps[0][1]
    row = {"`--help` (s)": statistics.median(took for took, _ in helps)}
    row["`fit --help` (s)"] = command("fit", "--help")[0]
    setup.graph("Cora")  # caches it
    with tempfile.TemporaryDirectory() as folder:
        env = os.environ | {"NUMBA_CACHE_DIR": str(Path(folder, "kernels"))}
        (cold, said), (warm, _) = (
            command("fit", *fit_flags(setup, "Cora", 1, Path(folder, run)), env=env)
            for run in ("cold", "warm")
        )
        assert (
            metrics(Path(folder, "cold"))["test/loss"] == metrics(Path(folder, "warm"))["test/loss"]
        )
    row |= {"first `fit` (s)": cold, "second `fit` (s)": warm, "compilation (s)": cold - warm}
    return [row | {"says that it compiles": "compil" in said.lower()}]
