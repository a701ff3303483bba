"""Commands that work on a checkpoint, whose settings are their defaults."""

from pathlib import Path
from typing import Any

from pytorch_lightning import Trainer
from pytorch_lightning.cli import ArgsType, LightningArgumentParser

from d2gcn_pl.data.names import unambiguous
from d2gcn_pl.errors import InputError
from d2gcn_pl.negatives.spec import from_spec
from d2gcn_pl.runs.parser import Command, differences
from d2gcn_pl.training.checkpoint_format import SafeCheckpointIO, own_part, read_checkpoint
from d2gcn_pl.training.checkpoints import Resumable


class Restored(Command):
    """Flags for the data and the trainer are honoured. Those that change the model are refused.

    Attributes:
        same_data: whether the data settings and the precision are still the checkpoint's.
    """

    def parse_arguments(self, parser: LightningArgumentParser, args: ArgsType) -> None:
        assert isinstance(args, list)
        first = parser.parse_args([arg for arg in args if arg != "--print_config"])
        if first.ckpt_path is None:
            raise InputError(
                f"{self.name} needs a model; give --ckpt_path RUN/checkpoints/best.ckpt."
            )
        self.path = Path(first.ckpt_path).expanduser()
        self.checkpoint = checkpoint = read_checkpoint(self.path)
        data = dict(checkpoint["datamodule_hyper_parameters"])
        if first.data.graph is None and not _can_be_found(data["graph"]):
            missing = f"{data['graph']} is gone" if data["graph"] else "it was a Python object"
            raise InputError(
                f"The checkpoint's graph cannot be read, as {missing}; give --data.graph."
            )
        if first.data.graph is None:
            data["graph"] = unambiguous(data["graph"])
        if data["negatives"] is not None:
            from_spec(data["negatives"])  # refuses anything but a sampler
        saved = {
            "seed_everything": data.pop("seed"),
            "model": dict(checkpoint["hyper_parameters"]),
            "data": data,
            "trainer": {"precision": own_part(checkpoint)["precision"]},
        }
        restored = parser.parse_object(saved)
        before = self.settings(restored)
        self.config = parser.parse_args(args, restored.clone())
        after = self.settings()
        check_same_model(before["model"], after["model"])
        self.config.model = restored.model
        self.same_data = all(before[key] == after[key] for key in ("data", "seed_everything"))
        self.same_data &= before["trainer"]["precision"] == after["trainer"]["precision"]

    def restore(self) -> Trainer:
        """Give the model its weights, and return a trainer to run it."""
        self.model.on_load_checkpoint(self.checkpoint)
        self.model.load_state_dict(self.checkpoint["state_dict"])
        self.datamodule.read_as(own_part(self.checkpoint)["provenance"]["schema"])
        return self.build_trainer([Resumable(None)], SafeCheckpointIO(), logger=False)


def _can_be_found(graph: str | None) -> bool:
    """Checkpoints hold a data set's name, or an absolute path."""
    return graph is not None and (not Path(graph).is_absolute() or Path(graph).exists())


def check_same_model(trained: dict[str, Any], given: dict[str, Any]) -> None:
    """Refuse settings that a checkpoint would overrule. A config may leave the sizes unset."""
    for key, (old, new) in differences(dict(trained), given).items():
        if new is not None or key not in ("in_channels", "out_channels"):
            raise InputError(
                f"model.{key} is {new}, but the checkpoint was trained with {old}; use that value, "
                "or train a new model."
            )
