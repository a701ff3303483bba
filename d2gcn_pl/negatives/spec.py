"""Samplers as plain data, in the form that configs use."""

import inspect
from collections.abc import Mapping
from typing import Any

from d2gcn_pl.class_paths import find_class, path_of
from d2gcn_pl.errors import InputError
from d2gcn_pl.negatives.sampler import Sampler


def to_spec(sampler: Sampler) -> dict[str, Any]:
    """``{"class_path": ..., "init_args": ...}``."""
    kind = type(sampler)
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
    return {"class_path": path_of(kind), "init_args": init_args}


def from_spec(spec: Mapping[str, Any]) -> Sampler:
    """Build the sampler."""
    kind = find_class(spec["class_path"], Sampler, "data.negatives")
    return kind(**spec.get("init_args", {}), **spec.get("dict_kwargs", {}))


def named_again(stored: Mapping[str, Any] | None, given: Any) -> Any:
    """A checkpoint's sampler, once the user has ``given`` its class or class path, or a sampler."""
    if given is None or isinstance(given, Sampler):
        return stored if given is None else given
    arguments = dict(stored["init_args"]) if stored else {}
    if isinstance(given, type):
        return given(**arguments)
    return {"class_path": given, "init_args": arguments}
