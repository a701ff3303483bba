"""Writes the API reference from the signatures and docstrings of the public names.

griffe reads the source files and imports nothing, so the text does not depend on which versions
of Python and of our dependencies are installed.
"""

import re
from collections.abc import Iterator

import griffe

from docs.generate import ROOT

PATH = ROOT / "docs" / "api.md"

# The public names of each module. None stands for the module's __all__.
PUBLIC: dict[str, list[str] | None] = {
    "d2gcn_pl": None,
    "d2gcn_pl.negatives": None,
    "d2gcn_pl.negatives.pooled": ["PooledSampler"],
    "d2gcn_pl.data.sources": ["Source", "load_graph"],
    "d2gcn_pl.data.store": ["open_store", "write_store"],
    "d2gcn_pl.training.board": ["Board"],
    "d2gcn_pl.training.checkpoint_format": ["SafeCheckpointIO"],
    "d2gcn_pl.training.checkpoints": ["Resumable"],
    "d2gcn_kernels": None,
}
# The public members of these classes. Any other class shows all its documented members.
MEMBERS: dict[str, list[str]] = {
    "Board": [],
    "D2GCN": ["forward"],
    "D2GCNConv": ["forward"],
    "D2GCNModule": ["load_best"],
    "Features": [],
    "GraphDataModule": ["graph"],
    "PageRankSampler": [],
    "Resumable": [],
    "SafeCheckpointIO": [],
    "Source": [],
}
_INTRODUCTION = """\
# API reference

`make docs` generates this page from the docstrings, so make any change there. For examples, see
[python.md](python.md), [samplers.md](samplers.md) and [kernels.md](kernels.md)."""


def render() -> str:
    """Return the whole page. A name that several modules export is described under the first."""
    loader = griffe.GriffeLoader(search_paths=[ROOT, ROOT / "kernels"], allow_inspection=False)
    for package in ("d2gcn_pl", "d2gcn_kernels"):
        loader.load(package)
    index, blocks, seen = ["| Module | Names |", "|---|---|"], [], set()
    for path, names in PUBLIC.items():
        module = loader.modules_collection[path]
        names = names or [str(name) for name in module.exports]
        links = ", ".join(f"[`{name}`](#{name.lower()})" for name in names)
        index.append(f"| `{path}` | {links} |")
        blocks.append(f"## `{path}`")
        for item in (module[name] for name in names):
            if item.canonical_path not in seen:
                seen.add(item.canonical_path)
                blocks += _describe(item, f"### `{item.name}`")
    return "\n\n".join([_INTRODUCTION, "\n".join(index), *blocks]) + "\n"


def _describe(item: griffe.Object, heading: str) -> Iterator[str]:
    """Yield the Markdown blocks of a function, an attribute, or a class and its members."""
    if item.docstring is None:
        raise ValueError(f"{item.path} is public but has no docstring; write one.")
    yield heading
    if not item.is_attribute:
        yield f"```python\n{_signature(item)}\n```"
    for section in item.docstring.parse("google", warnings=False, returns_multiple_items=False):
        yield _section(section)
    if item.is_class:
        documented = [name for name, m in item.members.items() if name[0] != "_" and m.docstring]
        for name in MEMBERS.get(item.name, documented):
            yield from _describe(item[name], f"#### `{item.name}.{name}`")


def _signature(item: griffe.Object) -> str:
    parameters, kinds = [], griffe.ParameterKind
    for parameter in item.parameters:
        stars = {kinds.var_positional: "*", kinds.var_keyword: "**"}.get(parameter.kind, "")
        if parameter.kind is kinds.keyword_only and not any(p[0] == "*" for p in parameters):
            parameters.append("*")
        if parameter.name not in ("self", "cls"):
            annotation = f": {parameter.annotation}" if parameter.annotation else ""
            default = f" = {parameter.default}" if parameter.default and not stars else ""
            parameters.append(f"{stars}{parameter.name}{annotation}{default}")
    result = f" -> {item.returns}" if item.is_function and item.returns else ""
    line = f"{item.name}({', '.join(parameters)}){result}"
    if len(line) <= 100:
        return line
    return "\n".join([f"{item.name}(", *(f"    {each}," for each in parameters), f"){result}"])


def _section(section: griffe.DocstringSection) -> str:
    kind = section.kind.value
    if kind == "text":
        return _markdown(section.value)
    if kind == "admonition":
        return f"**{section.title}:** {_markdown(section.value.description)}"
    if kind == "examples":
        return "\n\n".join(f"```python\n{text}\n```" for _, text in section.value)
    lines = [f"**{kind.capitalize()}**", ""]
    for entry in section.value:
        name = entry.annotation if kind == "raises" else entry.name
        text = " ".join(_markdown(entry.description).split())
        lines.append(f"- `{name}`: {text}" if name else f"- {text}")
    return "\n".join(lines)


def _markdown(text: str) -> str:
    """Convert the little reStructuredText that our docstrings use."""
    text = re.sub(r":(class|func|meth|attr|mod):`~?", "`", text)
    text = re.sub(r"``([^`]+)``", r"`\1`", text).replace("::\n", ":\n")
    # Outside code, Markdown would take <Name> for an HTML tag and hide it.
    return re.sub(r"(`[^`]*`|^    .*)|<(?=\w)", lambda found: found[1] or "&lt;", text, flags=re.M)
