"""Flags and configs, parsed by LightningCLI into a trainer, a model and a data module."""

import copy
import difflib
import logging
import re
import warnings
from pathlib import Path
from typing import Any, Literal, NoReturn

import torch
import yaml
from jsonargparse import ActionConfigFile, Namespace, get_loader, set_loader
from pytorch_lightning import Callback, Trainer
from pytorch_lightning.callbacks import ProgressBar
from pytorch_lightning.cli import LightningArgumentParser, LightningCLI
from pytorch_lightning.plugins.io import CheckpointIO
from pytorch_lightning.utilities.exceptions import MisconfigurationException

from d2gcn_pl import negatives
from d2gcn_pl.cli.main import COMMANDS
from d2gcn_pl.errors import InputError, require_range
from d2gcn_pl.loading.module import GraphDataModule
from d2gcn_pl.runs import cluster
from d2gcn_pl.runs.config_files import SHIPPED_HELP, find_config, refuse_repeats
from d2gcn_pl.training.checkpoint_format import FORMAT_VERSION, fill_added_settings
from d2gcn_pl.training.module import D2GCNModule
from d2gcn_pl.training.progress import RunProgress

TRAINER_DEFAULTS = {
    "devices": 1,
    "max_epochs": 500,
    "num_sanity_val_steps": 0,
    "log_every_n_steps": 1,
    "enable_model_summary": False,
}
_NEEDLESS_WARNINGS = (
    "LightningCLI's args parameter",
    "Sparse CSR tensor support is in beta",
    "Sparse invariant checks are implicitly disabled",
    "`torch.jit.script` is deprecated",
    "`isinstance\\(treespec, LeafSpec\\)` is deprecated",
    "You're resuming from a checkpoint that ended before the epoch ended",  # our loader does resume
    "Total length of `list` across ranks is zero",  # a graph with no validation nodes
    "Using `DistributedSampler` with the dataloaders",
    "The `srun` command is available",
    "Embedding dir exists",
)


def _load_yaml(text: str, path: str = "") -> Any:
    """Read a config, or a flag's value. jsonargparse calls this from within the config's folder."""
    value = get_loader("yaml")(text)
    if isinstance(value, dict | list):
        refuse_repeats(text, Path(path).absolute() if path else "a setting's YAML")
    return value


set_loader("yaml_without_repeats", _load_yaml, (yaml.YAMLError,))


class _Config(ActionConfigFile):
    def __call__(self, parser: Any, cfg: Any, values: Any, option_string: Any = None) -> None:
        is_path = values != "-" and not re.search("[:{]", values)  # else stdin, or YAML itself
        super().__call__(parser, cfg, str(find_config(values)) if is_path else values)


def add_switch(parser: LightningArgumentParser, flag: str, help: str) -> None:
    """A setting that is off by default, and takes ``--flag`` as well as ``--flag true``."""
    parser.add_argument(flag, type=bool, nargs="?", const=True, default=False, help=help)


class Parser(LightningArgumentParser):
    """Raises each mistake as one message, in place of pages of usage."""

    def error(self, message: str, ex: Exception | None = None) -> NoReturn:
        cause: BaseException | None = ex
        while cause is not None and not isinstance(cause, InputError):
            cause = cause.__cause__
        if cause is not None:
            raise cause
        if '"data.negatives"' in message and "import" in message.lower():
            samplers = [name for name in negatives.__all__ if name.endswith("Sampler")]
            samplers.remove("Sampler")
            value = re.search(r"Given value: (\S+)", message)
            raise InputError(
                f"data.negatives {value[1] if value else ''} is no sampler; give null, "
                f"{', '.join(samplers)} or the class path of your own."
            ) from ex
        words = [word for word in re.findall(r"[\w.]{3,}", message) if not word.isdigit()]
        group = re.search(r"Group '([\w.]+)'.*option '([\w.]+)'", message)
        keys = [action.dest for action in self._actions]
        guesses = [".".join(group.groups())] if group else [w for w in words if w not in keys]
        close = [key for word in guesses for key in difflib.get_close_matches(word, keys, 1, 0.85)]
        remedy = f"did you mean {close[0]}?" if close else "see --help."
        raise InputError(f"{message.rstrip('.')}; {remedy}") from ex


class Command(LightningCLI):
    """A subcommand's settings. The trainer is made later, once the run's folder is known."""

    model: D2GCNModule
    datamodule: GraphDataModule

    def __init__(self, name: str, args: list[str]) -> None:
        self.name = name
        for text in _NEEDLESS_WARNINGS:
            warnings.filterwarnings("ignore", f".*{text}")
        for library in ("pytorch_lightning", "lightning_fabric"):
            logging.getLogger(library).setLevel(logging.WARNING)
        super().__init__(
            D2GCNModule,
            GraphDataModule,
            save_config_callback=None,
            trainer_defaults=TRAINER_DEFAULTS,
            seed_everything_default=0,
            args=args,
            run=False,
            auto_configure_optimizers=False,
            load_from_checkpoint_support=False,
        )

    def init_parser(self, **kwargs: Any) -> Parser:
        parser = Parser(
            prog=f"python -m d2gcn_pl {self.name}",
            description=COMMANDS[self.name][1],
            allow_abbrev=False,
            parser_mode="yaml_without_repeats",
        )
        parser.add_argument(
            "-c",
            "--config",
            action=_Config,
            help=f"A YAML file of settings, such as configs/cora.yaml. {SHIPPED_HELP}",
        )
        return parser

    def add_arguments_to_parser(self, parser: LightningArgumentParser) -> None:
        parser.add_argument(
            "--format_version",
            type=Literal[1, 2, 3],
            default=FORMAT_VERSION,
            help="The version of the config format.",
        )
        parser.add_argument("--ckpt_path", type=str | None, help="A checkpoint to load.")

    def _set_seed(self) -> None:
        require_range("seed_everything", self.config.seed_everything, 0, 2**32 - 1)
        super()._set_seed()

    def instantiate_classes(self) -> None:
        for key in ("data", "model", "trainer", "data.split", "data.synthetic", "data.files"):
            if not isinstance(self.config.get(key), Namespace):
                raise InputError(
                    f"The config's {key} section holds no keys; add some, or remove it."
                )
        for name in ("accumulate_grad_batches", "check_val_every_n_epoch"):
            if (value := self.config.trainer[name]) is not None:
                require_range(f"trainer.{name}", value, 1)
        fill_added_settings(self.config.model, self.config.format_version)
        try:
            self.config_init = self.parser.instantiate(self.config)
        except ValueError as error:
            self.parser.error(str(error), error)
        self.model, self.datamodule = self.config_init["model"], self.config_init["data"]

    def settings(self, config: Namespace | None = None) -> dict[str, Any]:
        """Every setting, as plain data."""
        settings = yaml.safe_load(self.parser.dump(config or self.config, skip_unset=False))
        if str(devices := settings["trainer"]["devices"]).isdecimal():
            settings["trainer"]["devices"] = int(devices)  # a flag gives it as text
        return settings

    def completed(self, saved: dict[str, Any]) -> dict[str, Any]:
        """A stored run's settings, with those that it lacks set as the run was trained."""
        config = self.parser.parse_object(copy.deepcopy(saved))
        fill_added_settings(config.model, config.format_version)
        return self.settings(config)

    def build_trainer(
        self, callbacks: list[Callback], io: CheckpointIO, **defaults: Any
    ) -> Trainer:
        """The user's trainer with our callbacks, and ``defaults`` for what they left unset."""
        given = dict(self.config_init["trainer"].items())
        given |= {key: value for key, value in defaults.items() if given[key] in (None, True)}
        callbacks = [*_as_list(given["callbacks"]), *callbacks]
        has_bar = any(isinstance(callback, ProgressBar) for callback in callbacks)
        if given["enable_progress_bar"] is not False and not has_bar:
            callbacks.append(RunProgress())
        if given["accelerator"] == "auto" and not torch.cuda.is_available():
            given["accelerator"] = "cpu"  # never MPS, which lacks float64
        given |= {
            "callbacks": callbacks,
            "plugins": [*_as_list(given["plugins"]), io],
            "enable_checkpointing": True,  # which leaves checkpoints to our callback
        }
        try:
            trainer = Trainer(**given)
        except (MisconfigurationException, ValueError) as error:
            raise InputError(f"The trainer's settings cannot be used: {error}") from error
        if getattr(trainer.strategy.launcher, "_start_method", None):
            raise InputError("Strategies that spawn or fork are not supported; use ddp.")
        self.datamodule.check_ranks(trainer.num_devices * trainer.num_nodes)
        cluster.join(trainer)
        return trainer


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [] if value is None else [value]


def differences(old: Any, new: Any, key: str = "") -> dict[str, tuple[Any, Any]]:
    """The dotted keys whose values differ, with both values. A missing key counts as null."""
    if isinstance(old, dict) and isinstance(new, dict):
        changes = (differences(old.get(k), new.get(k), f"{key}.{k}".lstrip(".")) for k in old | new)
        return {key: pair for change in changes for key, pair in change.items()}
    return {} if old == new else {key: (old, new)}
