"""Noticing that a user's network has changed, although its name and its shapes have not."""

import ast
import hashlib
import inspect
import textwrap
from collections.abc import Iterator
from typing import Any

from torch import nn

_LIBRARIES = "builtins", "torch", "torch_geometric"
_STATE = "training", "cached"  # attributes that using a module changes


def code_digest(network: type | nn.Module, with_attributes: bool = False) -> str:
    """A hash of the methods of the user's own classes in ``network``, less their comments.

    Args:
        network: a class, or a module with all its submodules.
        with_attributes: also cover each submodule's class and plain attributes. Those are all that
            shows how a module was built, if it is given as an instance.
    """
    modules = list(network.modules()) if isinstance(network, nn.Module) else []
    kinds: list[Any] = [type(module) for module in modules] or [network]
    bases = dict.fromkeys(base for kind in kinds for base in kind.__mro__)
    own = (base for base in bases if base.__module__.partition(".")[0] not in _LIBRARIES)
    parts: list[object] = [source for base in own for source in _methods(base)]
    for module in modules if with_attributes else ():
        named = ((k, v) for k, v in vars(module).items() if k[0] != "_" and k not in _STATE)
        plain = sorted((k, v) for k, v in named if isinstance(v, bool | int | float | str))
        parts.append((type(module).__name__, plain))
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


def _methods(kind: type) -> Iterator[str]:
    """One at a time, because a notebook keeps the source of functions but not of classes."""
    for method in filter(inspect.isfunction, vars(kind).values()):
        if method.__module__ != kind.__module__:
            continue  # such as the propagate that PyG generates for a layer
        try:
            yield ast.unparse(ast.parse(textwrap.dedent(inspect.getsource(method))))
        except (OSError, SyntaxError):
            yield repr((method.__code__.co_code, method.__code__.co_names))
