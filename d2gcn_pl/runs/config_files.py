"""Finding a config or a sweep file, and refusing YAML that would lose a setting."""

import os
from pathlib import Path

import yaml

from d2gcn_pl.errors import InputError

_PACKAGE = Path(__file__).parents[1]
# A wheel has the folder inside the package, and a checkout has it at the top.
SHIPPED = (_PACKAGE if (_PACKAGE / "configs").is_dir() else _PACKAGE.parent) / "configs"
SHIPPED_HELP = "A path under configs/ that does not exist here means the file that is shipped."


def find_config(name: str | Path, folder: Path = Path()) -> Path:
    """The file ``name`` in ``folder``. Failing that, ``configs/…`` is looked for, local first."""
    path = folder / os.path.expanduser(name)  # noqa: PTH111 (Path's raises on "~typo")
    candidates = [path]
    for plain in (Path(os.path.normpath(path)), Path(name)):
        if plain.is_relative_to(SHIPPED.name):
            candidates += [plain, SHIPPED.parent / plain]
    for candidate in candidates:
        if candidate.exists():
            return candidate
    names = (file.relative_to(SHIPPED.parent).as_posix() for file in SHIPPED.rglob("*.yaml"))
    raise InputError(
        f"There is no file {path}; give your own, or one of those shipped in {SHIPPED.parent}: "
        f"{', '.join(sorted(names))}."
    )


def refuse_repeats(text: str, where: object) -> None:
    """Raise if YAML ``text`` has a key twice, dotted or nested: a loader keeps only the last."""
    lines: dict[str, int] = {}
    visited: set[yaml.Node | None] = set()  # aliases share nodes

    def visit(node: yaml.Node | None, prefix: str) -> None:
        if node in visited:
            return
        visited.add(node)
        if isinstance(node, yaml.SequenceNode):
            for index, item in enumerate(node.value):
                visit(item, f"{prefix}{index}.")
        elif isinstance(node, yaml.MappingNode):
            for key, value in node.value:
                name, line = f"{prefix}{key.value}", key.start_mark.line + 1
                if name in lines:
                    raise InputError(
                        f"Line {line} of {where} repeats {name} from line {lines[name]}; keep one, "
                        "or merge them."
                    )
                lines[name] = line
                visit(value, f"{name}.")

    visit(yaml.compose(text, yaml.SafeLoader), "")
