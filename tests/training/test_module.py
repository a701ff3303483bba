import numpy as np
import pandas as pd
import pytest
import torch
import torch.nn.functional as F
from pytorch_lightning import Callback, seed_everything
from pytorch_lightning.loggers import CSVLogger
from torch.testing import assert_close

from d2gcn_pl import D2GCN, D2GCNModule, GraphDataModule, ModelSettings
from d2gcn_pl.data.synthetic import SyntheticOptions
from d2gcn_pl.errors import InputError
from d2gcn_pl.negatives import DPPSampler
from d2gcn_pl.training import memory
from d2gcn_pl.training.board import Board
from tests.small import data_module, quiet_trainer, random_data


class History(Callback):
    def __init__(self):
        self.negatives, self.metrics, self.rates = [], [], []

    def on_train_batch_start(self, trainer, module, batch, step):
        self.negatives.append(batch.blocks[0].negatives.pattern.columns.tolist())
        self.rates.append(trainer.optimizers[0].param_groups[0]["lr"])

    def on_train_epoch_end(self, trainer, module):
        self.metrics.append({key: float(v) for key, v in trainer.callback_metrics.items()})


def fit(model, data, **settings):
    history = History()
    trainer = quiet_trainer(callbacks=[history], **settings)
    trainer.fit(model, datamodule=data)
    return trainer, history


@pytest.mark.parametrize("precision", ["32-true", "bf16-mixed", "bf16-true", "64-true"])
@pytest.mark.parametrize("batch_size", [None, 128])
def test_it_learns(accelerator, precision, batch_size):
    seed_everything(0)
    data = GraphDataModule(
        "synthetic", synthetic=SyntheticOptions(400, noise=0.5), batch_size=batch_size
    )
    model = D2GCNModule(num_layers=2, input_dropout=0, lr=0.03)
    trainer = quiet_trainer(
        accelerator=accelerator,
        precision=precision,
        max_epochs=15,
        gradient_clip_val=None if batch_size else 5,
    )
    trainer.fit(model, datamodule=data)
    assert trainer.test(model, datamodule=data, verbose=False)[0]["test/acc"] > 0.8


@pytest.mark.parametrize(("every", "turns"), [(1, [0, 1, 2, 3, 4]), (2, [0, 0, 2, 2, 4])])
def test_negatives_are_fresh_every_nth_epoch(every, turns):
    _, history = fit(D2GCNModule(num_layers=1), data_module(redraw_every=every), max_epochs=5)
    assert [history.negatives.index(drawn) for drawn in history.negatives] == turns


def test_a_checkpoint_restores_both_modules_and_always_gives_the_same_answer(tmp_path):
    data = GraphDataModule(
        "synthetic", synthetic=SyntheticOptions(200), negatives=DPPSampler("dfs"), seed=5
    )
    model = D2GCNModule(num_layers=2, omega=1)
    trainer, _ = fit(model, data, max_epochs=3)
    trainer.save_checkpoint(path := tmp_path / "model.ckpt")
    expected = trainer.test(model, datamodule=data, verbose=False)
    for seed in (1, 2):
        seed_everything(seed)
        restored = GraphDataModule.load_from_checkpoint(path, weights_only=True)
        model = D2GCNModule.load_from_checkpoint(path, weights_only=True)
        assert quiet_trainer().test(model, datamodule=restored, verbose=False) == expected
    assert (
        quiet_trainer().test(
            D2GCNModule(num_layers=2, omega=1), datamodule=restored, ckpt_path=path, verbose=False
        )
        == expected
    )


def test_it_stops_early_and_keeps_the_best_weights():
    seed_everything(0)
    model, data = D2GCNModule(num_layers=1, patience=4, monitor="loss"), data_module()
    trainer, history = fit(model, data, max_epochs=200)
    losses = [metrics["val/loss"] for metrics in history.metrics]
    assert model.best.epoch == losses.index(min(losses)) == len(losses) - 5
    model.load_best()
    assert trainer.validate(model, data, verbose=False)[0]["val/loss"] == pytest.approx(min(losses))


def test_the_schedule_warms_up_and_decays():
    model = D2GCNModule(num_layers=1, lr=0.3, scheduler="cosine", warmup_epochs=2)
    rates = fit(model, data_module(), max_epochs=5)[1].rates
    assert rates == pytest.approx([0.1, 0.2, 0.3, 0.225, 0.075])


@pytest.mark.parametrize("setting", ["balanced", "smoothed", "focal"])
def test_the_loss_is_the_one_asked_for(setting):
    settings = {
        "balanced": {"class_weights": "balanced"},
        "smoothed": {"label_smoothing": 0.2},
        "focal": {"loss": "focal"},
    }[setting]
    graph = random_data()
    model = D2GCNModule(64, 1, "residual", 0, 0, lr=0, omega=0, **settings)
    _, history = fit(model, data_module(graph), max_epochs=1)
    logits, y = model(graph.x, graph.edge_index)[graph.train_mask], graph.y[graph.train_mask]
    right = logits.softmax(1)[torch.arange(len(y)), y]
    expected = {
        "balanced": F.cross_entropy(logits, y, weight=1 / y.bincount()),
        "smoothed": F.cross_entropy(logits, y, label_smoothing=0.2),
        "focal": -((1 - right) ** 2 * right.log()).mean(),
    }[setting]
    assert history.metrics[0]["train/loss"] == pytest.approx(expected.item(), rel=1e-5)


def test_labels_outside_training_change_no_weight():
    def weights(shift):
        seed_everything(0)
        graph, model = random_data(), D2GCNModule(num_layers=2, class_weights="balanced")
        graph.y = graph.y.where(graph.train_mask, (graph.y + shift) % 3)
        fit(model, data_module(graph), max_epochs=4)
        return model.model.state_dict()

    assert_close(weights(0), weights(1), rtol=0, atol=0)


def test_a_graph_with_no_validation_nodes_trains_to_the_end():
    graph = random_data()
    graph.val_mask[:] = False
    trainer, history = fit(D2GCNModule(num_layers=1, patience=1), data_module(graph), max_epochs=4)
    assert trainer.current_epoch == 4
    assert set(history.metrics[-1]) == {"train/loss", "train/acc"}


def test_a_stopped_model_can_be_fine_tuned_whatever_its_numbers_types(tmp_path):
    model = D2GCNModule(num_layers=1, patience=1, lr=np.float64(0.5))
    fit(model, data_module(), max_epochs=99)[0].save_checkpoint(tmp_path / "stopped.ckpt")
    loaded = D2GCNModule.load_from_checkpoint(tmp_path / "stopped.ckpt", weights_only=True)
    assert loaded.best.checks_since == 1
    _, history = fit(loaded, data_module(random_data(seed=1)), max_epochs=1)
    assert loaded.best.score[0] == pytest.approx(history.metrics[0]["val/acc"])


def test_one_training_class():
    graph = random_data()
    graph.y[graph.train_mask] = 2
    with pytest.raises(InputError, match="Every training node has the label '2'"):
        fit(D2GCNModule(), data_module(graph), max_epochs=1)


def test_no_training_labels():
    graph = random_data()
    graph.train_mask[:] = False
    with pytest.raises(InputError, match="no labelled node in its train split"):
        fit(D2GCNModule(), data_module(graph), max_epochs=1)


def test_a_run_that_cannot_fit_is_refused_with_the_flag(monkeypatch):
    monkeypatch.setattr(memory, "memory_bytes", lambda device: 1000)
    with pytest.raises(InputError, match=r"needs about .* --data\.batch_size"):
        fit(D2GCNModule(), data_module(), max_epochs=1)


def test_the_decoupled_stacks_depth_adds_nothing_to_the_memory_estimate():
    graph = data_module().graph

    def estimate(**given):
        settings = ModelSettings(**given).sized_for(graph)
        return memory.full_batch_bytes(graph, settings.build_network(), settings, DPPSampler())

    shallow, deep = (estimate(stack="decoupled", num_layers=n) for n in (2, 64))
    assert shallow == deep < estimate()


@pytest.mark.parametrize(
    ("nodes", "features", "expected"), [(200, 8, 0.01), (2000, 8, 0), (2000, 256, 0.01 / 8)]
)
def test_the_layers_default_decay_goes_by_the_labels_and_features(nodes, features, expected):
    data = GraphDataModule("synthetic", synthetic=SyntheticOptions(nodes, num_features=features))
    trainer, _ = fit(D2GCNModule(num_layers=1, stack="residual"), data, max_epochs=1)
    decays = [group["weight_decay"] for group in trainer.optimizers[0].param_groups]
    assert decays == pytest.approx([5e-4, expected], rel=0.01)


def test_an_overridden_forward_is_refused():
    class Scaled(D2GCNModule):
        def forward(self, x, edge_index, neg_edge_index=None):
            return 2 * super().forward(x, edge_index, neg_edge_index)

    with pytest.raises(InputError, match="Scaled overrides forward"):
        fit(Scaled(), data_module(), max_epochs=1)

    class Doubled(D2GCN):
        def forward(self, *args):
            return 2 * super().forward(*args)

    (model := D2GCNModule()).model = Doubled(7, 8, 3)
    with pytest.raises(InputError, match="Doubled overrides forward"):
        fit(model, data_module(), max_epochs=1)


def test_no_logged_name_is_the_folder_of_another(tmp_path):
    """MLflow's file store keeps each metric in a file at the path that its name spells."""

    class Files(CSVLogger):
        def log_metrics(self, metrics, step=None):
            for name in metrics:
                (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
                (tmp_path / name).write_text(str(step))

    model, data = D2GCNModule(num_layers=2), data_module()
    settings = {"logger": Files(tmp_path / "logs"), "log_every_n_steps": 1, "callbacks": [Board()]}
    (trainer := quiet_trainer(max_epochs=2, **settings)).fit(model, data)
    trainer.test(model, data, verbose=False)
    assert {"val/mad", "test/mad", "test/mad_by_layer/2", "omega/layer_1"} <= {
        path.relative_to(tmp_path).as_posix() for path in tmp_path.rglob("*")
    }


def test_a_subclasss_own_parameters_train():
    class Tempered(D2GCNModule):
        def __init__(self):
            super().__init__()
            self.scale = torch.nn.Parameter(torch.ones(()))

        def training_step(self, batch, batch_idx):
            return super().training_step(batch, batch_idx) * self.scale

    fit(model := Tempered(), data_module(), max_epochs=1)
    assert model.scale.item() == pytest.approx(0.99)


def test_a_full_batchs_metrics_are_logged_as_lightning_would_log_them(tmp_path):
    class LogsTwice(D2GCNModule):
        def _log(self, metrics, size):
            super()._log(metrics, size)
            twins = {f"twin/{key}": value for key, value in metrics.items()}
            self.log_dict(twins, on_step=False, on_epoch=True, batch_size=size)

    logger, options = CSVLogger(tmp_path), {"max_epochs": 4, "check_val_every_n_epoch": 2}
    _, history = fit(
        LogsTwice(num_layers=1), data_module(), logger=logger, log_every_n_steps=1, **options
    )
    table = pd.read_csv(f"{logger.log_dir}/metrics.csv", index_col=["epoch", "step"])
    for key, count in {"train/loss": 4, "train/acc": 4, "val/loss": 2, "val/acc": 2}.items():
        ours, twin = (table[name].dropna().to_dict() for name in (key, f"twin/{key}"))
        assert len(ours) == count and ours == pytest.approx(twin)
        assert history.metrics[-1][key] == pytest.approx(history.metrics[-1][f"twin/{key}"])
