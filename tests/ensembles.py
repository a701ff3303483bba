"""An ensemble with every kind of member, made without a search."""

import d2gcn_pl
from d2gcn_pl.runs.config import RunConfig
from d2gcn_pl.search.combine import CombinedRun

QUIET = {
    "trainer.accelerator": "cpu",
    "trainer.logger": False,
    "trainer.enable_progress_bar": False,
}
MEMBERS = [
    {"model.stack": "relational", "model.num_layers": 2, "model.hidden_channels": 12},
    {"model.stack": "residual", "model.num_layers": 3, "model.omega": 0.5},
    {"model.stack": "sage", "data.negatives": None},
    {"model.stack": "trees"},
    {"model.stack": "label_propagation"},
]


def ensemble_of(graph, folder, settings=(), members=MEMBERS):
    """Write the run ``folder``, and return its model and the members', which count equally."""
    shared = QUIET | {"trainer.max_epochs": 5, "model.calibrate": False} | dict(settings)
    models = [
        d2gcn_pl.fit(graph, shared | each | {"trainer.default_root_dir": f"{folder}-{number}"})
        for number, each in enumerate(members)
    ]
    whole = shared | {"data.graph": graph, "trainer.default_root_dir": folder}
    weights = {each.folder / "checkpoints/best.ckpt": 1 / len(models) for each in models}
    run = CombinedRun(RunConfig.from_settings(whole), weights)
    return run.model(run.finish()), models
