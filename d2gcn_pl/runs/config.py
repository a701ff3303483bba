"""A run's settings, from a command line or from Python."""

import copy
import json
import logging
import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field, is_dataclass, replace
from functools import cache
from typing import Any, Self

import yaml
from jsonargparse import Namespace
from pytorch_lightning import seed_everything

from d2gcn_pl.class_paths import path_of
from d2gcn_pl.errors import InputError, require_range
from d2gcn_pl.loading.module import GraphDataModule
from d2gcn_pl.migrations import FORMAT_VERSION, upgrade_model_settings
from d2gcn_pl.negatives.spec import to_spec
from d2gcn_pl.runs.parser import Parser
from d2gcn_pl.runs.warm_start.settings import inherited
from d2gcn_pl.settings import ModelSettings
from d2gcn_pl.training.module import D2GCNModule

log = logging.getLogger(__name__)
_SECTIONS = "data", "model", "trainer", "data.split", "data.synthetic", "data.files"
_REPLACED_BY = {
    "optimizer": ("optimizer", "lr", "weight_decay", "conv_weight_decay"),
    "lr_scheduler": ("scheduler", "warmup_epochs"),
}
_default_parser = cache(Parser.of_runs)  # building one is slow


@dataclass(frozen=True)
class RunConfig:
    """Every setting of a run, parsed and checked.

    Attributes:
        seed: the seed of everything, or false for none.
        model: the network and how it is trained.
        data: the arguments of :class:`~d2gcn_pl.GraphDataModule`, as plain data.
        trainer: the arguments of Lightning's trainer, as plain data.
        custom_optimizer: the ``optimizer`` and ``lr_scheduler`` that were given by class path.
        ckpt_path: a checkpoint to load.
        parsed: what the parser made, with a command's own options.
        objects: what a Python caller gave that is no plain data, by its dotted key.
    """

    seed: int
    model: ModelSettings
    data: dict[str, Any]
    trainer: dict[str, Any]
    custom_optimizer: dict[str, Any]
    ckpt_path: str | None
    parsed: Namespace = field(repr=False)
    parser: Parser = field(repr=False)
    objects: dict[str, Any] = field(default_factory=dict, repr=False)

    @classmethod
    def from_args(
        cls, args: Sequence[str], parser: Parser | None = None, objects: Collection[str] = ()
    ) -> Self:
        """From a command line. ``objects`` names the settings that a Python caller gives apart."""
        parser = parser or _default_parser()
        config = cls.from_parsed(parser.parse(args), parser)
        if config.init_from is None:
            return config
        defaults, arguments = inherited(config.parsed, objects)
        config = cls.from_parsed(parser.parse(args, parser.parse_object(defaults)), parser)
        arguments |= config.model.network_args
        return replace(config, model=replace(config.model, network_args=arguments))

    @classmethod
    def from_settings(cls, settings: Mapping[str, Any]) -> Self:
        """From a mapping with the command line's keys, dotted or nested."""
        args, objects = [], {}
        for key, value in sorted(_dotted(settings), key=lambda pair: pair[0] != "config"):
            values = value if key == "config" and isinstance(value, list | tuple) else [value]
            try:
                if key == "data.graph" and not isinstance(value, str | os.PathLike):
                    raise TypeError
                args += [f"--{key}={_as_flag(key, each)}" for each in values]
            except TypeError:
                objects[key] = value
        config = cls.from_args(args, objects=objects)
        allowed = {"data.graph", "data.negatives", "model.network"}
        if unknown := objects.keys() - allowed - {f"trainer.{key}" for key in config.trainer}:
            raise InputError(f"{min(unknown)} is no setting that takes an object; see fit --help.")
        data = config.data | ({"graph": None} if "data.graph" in objects else {})
        if "data.negatives" in objects:
            data["negatives"] = to_spec(objects["data.negatives"])
        if "model.network" in objects:
            given = config.parsed.model.as_dict() | {"network": objects.pop("model.network")}
            given["network_args"] = config.model.network_args
            config = replace(config, model=ModelSettings(**given))
        return replace(config, data=data, objects=objects)

    @classmethod
    def from_parsed(cls, parsed: Namespace, parser: Parser) -> Self:
        for key in _SECTIONS:
            if not isinstance(parsed.get(key), Namespace):
                raise InputError(
                    f"The config's {key} section holds no keys; add some, or remove it."
                )
        plain = yaml.safe_load(parser.dump(parsed, skip_unset=False))
        trainer, seed = plain["trainer"], plain["seed_everything"]
        require_range("seed_everything", seed, 0, 2**32 - 1)
        for name in ("accumulate_grad_batches", "check_val_every_n_epoch"):
            if trainer[name] is not None:
                require_range(f"trainer.{name}", trainer[name], 1)
        if str(trainer["devices"]).isdecimal():
            trainer["devices"] = int(trainer["devices"])  # a flag gives it as text
        upgrade_model_settings(plain["model"], plain["data"], plain["format_version"])
        custom = {key: plain[key] for key in _REPLACED_BY if plain.get(key)}
        seed = seed_everything(verbose=False) if seed is True else seed
        model = ModelSettings(**plain["model"])
        return cls(seed, model, plain["data"], trainer, custom, plain["ckpt_path"], parsed, parser)

    @classmethod
    def completed(cls, saved: Any, sampler: dict[str, Any] | None) -> dict[str, Any]:
        """A stored run's settings, with those that its format lacks set as it was trained.

        Its sampler is imported only if that is of the same class as today's ``sampler``.
        """
        saved, parser = copy.deepcopy(dict(saved)), _default_parser()
        stored, kept = saved.get("data", {}).get("negatives"), {}
        path = stored["class_path"] if stored else ""
        if stored and ("<locals>" in path or not sampler or sampler["class_path"] != path):
            kept["negatives"] = saved["data"].pop("negatives")
        plain = cls.from_parsed(parser.parse_object(saved), parser).plain()
        return plain | {"data": plain["data"] | kept}

    @property
    def init_from(self) -> str | None:
        """The checkpoint or run whose weights training starts from."""
        return self.parsed.get("init_from")

    def plain(self) -> dict[str, Any]:
        """Every setting, as a config file holds them."""
        return {
            "seed_everything": self.seed,
            "trainer": dict(self.trainer),
            "model": self.model.plain(),
            "data": dict(self.data),
            **self.custom_optimizer,
            **({} if self.init_from is None else {"init_from": self.init_from}),
            "format_version": FORMAT_VERSION,
            "ckpt_path": self.ckpt_path,
        }

    def make_data(self) -> GraphDataModule:
        return GraphDataModule(**self.data | self._objects_in("data"))

    def make_modules(self) -> tuple[D2GCNModule, GraphDataModule]:
        """Seed everything, and make the two Lightning modules."""
        if self.seed is not False:
            seed_everything(self.seed, workers=True, verbose=False)
        module = D2GCNModule(**vars(self.model))
        module.custom_optimizer = self.custom_optimizer
        defaults = ModelSettings()
        for key in self.custom_optimizer:
            for name in _REPLACED_BY[key]:
                if getattr(self.model, name) != getattr(defaults, name):
                    log.warning("model.%s is not used, as --%s is given.", name, key)
        return module, self.make_data()

    def trainer_arguments(self) -> dict[str, Any]:
        """The trainer's arguments, with new callbacks and loggers where those are named."""
        try:
            built = self.parser.instantiate(Namespace(trainer=self.parsed.trainer))
        except ValueError as error:
            self.parser.error(str(error), error)
        return dict(built.trainer.items()) | self._objects_in("trainer")

    def _objects_in(self, section: str) -> dict[str, Any]:
        pairs = ((key.partition("."), value) for key, value in self.objects.items())
        return {name: value for (group, _, name), value in pairs if group == section}


def _dotted(settings: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in settings.items():
        if is_dataclass(value) and not isinstance(value, type) and prefix + key in _SECTIONS:
            value = asdict(value)
        if prefix + key in _SECTIONS and isinstance(value, Mapping):
            yield from _dotted(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def _as_flag(key: str, value: Any) -> str:
    """A value as a command line gives it. Raises ``TypeError`` if it is no plain data."""
    if isinstance(value, type) and key != "model.network":
        return path_of(value)
    if isinstance(value, str | os.PathLike):
        return os.fspath(value)
    return json.dumps(value, default=_as_plain)


def _as_plain(value: Any) -> Any:
    if not hasattr(value, "tolist"):  # as NumPy's numbers and arrays have
        raise TypeError
    return value.tolist()
