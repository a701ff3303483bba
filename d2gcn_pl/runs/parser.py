"""The parser of flags and configs. Typed constructors are its schema."""

import difflib
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal, NoReturn

import yaml
from jsonargparse import ActionConfigFile, get_loader, set_loader
from pytorch_lightning import Trainer
from pytorch_lightning.cli import LightningArgumentParser

from d2gcn_pl import negatives, private
from d2gcn_pl.errors import InputError
from d2gcn_pl.loading.module import GraphDataModule
from d2gcn_pl.migrations import FORMAT_VERSION
from d2gcn_pl.runs.config_files import SHIPPED_HELP, find_config, refuse_repeats
from d2gcn_pl.settings import ModelSettings

_NETWORK_ARGUMENT = re.compile(r"^--model\.network\.(init_args\.|dict_kwargs\.)?")
TRAINER_DEFAULTS = {
    "devices": 1,
    "num_sanity_val_steps": 0,
    "log_every_n_steps": 1,
    "enable_model_summary": False,
}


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


class Parser(LightningArgumentParser):
    """Parses a run's settings, and raises a mistake as one message, without the usage text."""

    def __init__(self, **kwargs: Any) -> None:
        kwargs |= {"allow_abbrev": False, "parser_mode": "yaml_without_repeats"}
        super().__init__(**kwargs)

    @classmethod
    def of_runs(cls, **kwargs: Any) -> "Parser":
        """A parser with every setting of a run."""
        parser = cls(**kwargs)
        parser.add_argument(
            "-c",
            "--config",
            action=_Config,
            help=f"A YAML file of settings, such as configs/cora.yaml. {SHIPPED_HELP}",
        )
        parser.add_argument(
            "--seed_everything",
            type=bool | int,
            default=0,
            help="The seed of the weights, the dropout and the draws. With true, one is picked.",
        )
        parser.add_lightning_class_args(Trainer, "trainer")
        parser.set_defaults({f"trainer.{key}": value for key, value in TRAINER_DEFAULTS.items()})
        for kind, group in ((ModelSettings, "model"), (GraphDataModule, "data")):
            parser.add_class_arguments(kind, group, instantiate=False, sub_configs=True)
        parser.add_optimizer_args()
        parser.add_lr_scheduler_args()
        parser.add_argument(
            "--format_version",
            type=Literal[tuple(range(1, FORMAT_VERSION + 1))],
            default=FORMAT_VERSION,
            help="The version of the config format.",
        )
        parser.add_argument("--ckpt_path", type=str | None, help="A checkpoint to load.")
        parser.add_argument(
            "--init_from",
            type=str | None,
            help="A checkpoint or a run's folder whose weights a new fit starts from, on a graph "
            "that may have changed. Its model and data settings are the defaults.",
        )
        return parser

    def add_switch(self, flag: str, help: str) -> None:
        """A setting that is off by default, and takes ``--flag`` as well as ``--flag true``."""
        self.add_argument(flag, type=bool, nargs="?", const=True, default=False, help=help)

    def parse(self, args: Sequence[str], defaults: Any = None) -> Any:
        """Parse a command line. ``--model.network.NAME`` sets an argument of the network."""
        flags = [_NETWORK_ARGUMENT.sub("--model.network_args.", arg) for arg in args]
        return self.parse_args(flags, defaults)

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
        keys = private.option_names(self)
        guesses = [".".join(group.groups())] if group else [w for w in words if w not in keys]
        close = [key for word in guesses for key in difflib.get_close_matches(word, keys, 1, 0.85)]
        remedy = f"did you mean {close[0]}?" if close else "see --help."
        raise InputError(f"{message.rstrip('.')}; {remedy}") from ex
