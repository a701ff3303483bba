"""Finding classes by their paths, without letting a checkpoint choose what is imported."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from importlib import import_module
from typing import Any, Self

from d2gcn_pl.errors import InputError

_OUR_SAMPLERS = "d2gcn_pl.negatives"
_PYG_MODELS = "torch_geometric.nn.models"
_named_again: ContextVar[Collection[str] | None] = ContextVar("named_again", default=None)


def path_of(kind: object) -> str:
    """The path by which a class is recorded. That of an instance ends in ``()``."""
    if not isinstance(kind, type):
        return f"{path_of(type(kind))}()"
    module = kind.__module__
    if module.startswith(f"{_OUR_SAMPLERS}."):
        module = _OUR_SAMPLERS
    elif module.startswith(f"{_PYG_MODELS}."):
        module = "torch_geometric.nn"
    return f"{module}.{kind.__qualname__}"


def find_class(path: str, base: type, setting: str) -> type:
    """Import the subclass of ``base`` at ``path``, which is the value of ``setting``."""
    module, _, name = path.rpartition(".")
    named, short = _named_again.get(), setting.rpartition(".")[2]
    if path.endswith("()"):
        raise InputError(
            f"{setting} was an instance of {path[:-2]}, whose arguments are not recorded; build "
            f"it as before, and name it again from Python with {short}=..."
        )
    if named is not None and short not in named:
        module = _known_module(module, name)
        if not module:
            raise InputError(
                f"The checkpoint was trained with {path}, and a checkpoint alone never imports "
                f"code; if you trust that class, name it again with --{setting} {path} "
                f"({short}=... from Python)."
            )
    try:
        kind = getattr(import_module(module), name)
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(
            f"{setting} is {path}, which cannot be imported ({error}); give a path like "
            "package.module.Class, and check PYTHONPATH."
        ) from error
    if not (isinstance(kind, type) and issubclass(kind, base)):
        raise InputError(f"{setting} is {path}, which is not a {base.__name__} class; give one.")
    return kind


@contextmanager
def reading_checkpoint(named_again: Collection[str]) -> Iterator[None]:
    """Within the block, only our samplers and PyG's models are found.

    Args:
        named_again: the settings, ``network`` or ``negatives``, that the user has given anew.
    """
    token = _named_again.set(named_again)
    try:
        yield
    finally:
        _named_again.reset(token)


class LoadsSafely:
    """For Lightning's modules: ``load_from_checkpoint`` runs no code that the file names."""

    @classmethod
    def load_from_checkpoint(cls, checkpoint_path: Any, *args: Any, **kwargs: Any) -> Self:
        """As in Lightning. Give a network or a sampler of your own again, as a keyword."""
        load = super().load_from_checkpoint  # type: ignore[misc]
        with reading_checkpoint(kwargs.keys()):
            safe = {"weights_only": True, "_instantiator": None}
            return load(checkpoint_path, *args, **safe | kwargs)


def _known_module(module: str, name: str) -> str:
    """The package of ours or PyG's that exports such a class, or the empty string."""
    if module == _OUR_SAMPLERS and name in import_module(module).__all__:
        return module
    is_pyg = module == "torch_geometric.nn" or f"{module}.".startswith(f"{_PYG_MODELS}.")
    return _PYG_MODELS if is_pyg and name in import_module(_PYG_MODELS).__all__ else ""
