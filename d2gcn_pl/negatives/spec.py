"""Samplers as plain data, in the form that configs use."""

import inspect
import sys
from collections.abc import Mapping
from importlib import import_module
from typing import Any

from d2gcn_pl.errors import InputError
from d2gcn_pl.negatives.sampler import Sampler


def to_spec(sampler: Sampler) -> dict[str, Any]:
    """``{"class_path": ..., "init_args": ...}``."""
    kind = type(sampler)
    package = "d2gcn_pl.negatives"
    module = package if kind.__module__.startswith(f"{package}.") else kind.__module__
    names = [
        name
        for name, parameter in inspect.signature(kind).parameters.items()
        if parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
    ]
    if missing := [name for name in names if not hasattr(sampler, name)]:
        raise InputError(
            f"{kind.__name__} does not keep its argument {missing[0]}, which checkpoints record; "
            f"set self.{missing[0]} in its constructor."
        )
    init_args = {name: getattr(sampler, name) for name in names}
    return {"class_path": f"{module}.{kind.__qualname__}", "init_args": init_args}


def from_spec(spec: Mapping[str, Any]) -> Sampler:
    """Build the sampler. A spec may come from a stranger's checkpoint, so it calls nothing else."""
    path = spec["class_path"]
    module, _, name = path.rpartition(".")
    runs_a_program = "__main__" in module and module not in sys.modules
    try:
        kind = None if runs_a_program else getattr(import_module(module), name)
    except (ImportError, AttributeError, ValueError):
        kind = None
    if not (isinstance(kind, type) and issubclass(kind, Sampler)):
        raise InputError(f"{path} is not a Sampler that can be imported here; check PYTHONPATH.")
    return kind(**spec.get("init_args", {}))
