import pytest

import d2gcn_pl

QUICK = {
    "trainer.max_epochs": 6,
    "trainer.accelerator": "cpu",
    "trainer.logger": False,
    "trainer.enable_progress_bar": False,
    "model.hidden_channels": 8,
    "model.lr": 0.05,
}


@pytest.fixture(scope="session")
def fit(tmp_path_factory):
    def fitted(graph, settings=()):
        folder = {"trainer.default_root_dir": str(tmp_path_factory.mktemp("run"))}
        return d2gcn_pl.fit(graph, QUICK | folder | dict(settings))

    return fitted
