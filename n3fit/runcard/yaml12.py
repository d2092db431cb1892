"""Reading a runcard's YAML 1.2 into plain values, remembering the line of each.

PyYAML parses the syntax, but its scalars are YAML 1.1's, where ``1e6`` is text, ``010`` is eight
and ``off`` is false. So the types of scalars are decided here.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from n3fit.runcard.mistakes import KeyPath, Mistake, RuncardError

MAX_BYTES = 256 * 1024
MAX_DEPTH = 20
MAX_VALUES = 100_000  # counted with aliases expanded

_TAG = "tag:yaml.org,2002:"
_DIGITS = "[0-9][0-9_]*"
_SCALARS: dict[str, tuple[str, Callable[[str], Any]]] = {
    "null": ("~|null|Null|NULL|", lambda text: None),
    "bool": ("true|True|TRUE|false|False|FALSE", lambda text: text.lower() == "true"),
    "int": (
        f"[-+]?{_DIGITS}|0o[0-7]+|0x[0-9a-fA-F]+",
        lambda text: int(text.replace("_", ""), 0 if text[:2] in ("0o", "0x") else 10),
    ),
    "float": (
        rf"[-+]?({_DIGITS}(\.[0-9_]*)?|\.{_DIGITS})([eE][-+]?[0-9]+)?"
        r"|[-+]?\.(inf|Inf|INF)|\.(nan|NaN|NAN)",
        lambda text: float(re.sub(r"_|\.(?=[iInN])", "", text)),
    ),
    "merge": ("<<", str),
    "str": ("(?s:.*)", str),
}
_REMEDIES = {
    "'\\t'": " Use spaces, not tabs.",
    "mapping values are not allowed": (
        " Here and on the line before, check the indentation and that a plain space (not a"
        " no-break one) follows the key's colon. Quote any text that holds a colon."
    ),
}


@dataclass
class Document:
    """A file's values, the line of each, and mistakes that did not stop the reading."""

    content: Any = None
    lines: dict[KeyPath, int] = field(default_factory=dict)
    mistakes: list[Mistake] = field(default_factory=list)

    def line_of(self, path: KeyPath) -> int | None:
        """Return the line of `path`, or else of the nearest block around it."""
        while path and path not in self.lines:
            path = path[:-1]
        return self.lines.get(path)


def read_document(path: Path) -> Document:
    """Read a YAML file, or raise a `RuncardError` that says why it cannot be read."""
    try:
        with path.open("rb") as stream:
            text = stream.read(MAX_BYTES + 1)
        if len(text) <= MAX_BYTES:
            return _Builder().document(yaml.compose(text, _Composer))
        mistake = Mistake((), f"Larger than {MAX_BYTES // 1024} KiB, the limit for a runcard.")
    except OSError as error:
        mistake = Mistake((), f"Cannot read the runcard: {error.strerror}.")
    except yaml.reader.ReaderError as error:
        mistake = Mistake((), f"Not plain text at position {error.position}. Save it as UTF-8.")
    except yaml.MarkedYAMLError as error:
        mistake = _syntax_mistake(error)
    raise RuncardError(str(path), [mistake])


def _syntax_mistake(error: yaml.MarkedYAMLError) -> Mistake:
    message = f"Cannot read the YAML: {error.problem}"
    if error.context:
        start = f" from line {error.context_mark.line + 1}" if error.context_mark else ""
        message += f" ({error.context}{start})"
    remedy = "".join(advice for symptom, advice in _REMEDIES.items() if symptom in message)
    line = error.problem_mark.line + 1 if error.problem_mark else None
    return Mistake((), f"{message}.{remedy}", line)


def _refusal(problem: str, mark: yaml.Mark) -> yaml.MarkedYAMLError:
    return yaml.MarkedYAMLError(problem=problem, problem_mark=mark)


_TOO_DEEP = f"nested more than {MAX_DEPTH} deep, the limit for a runcard"


class _Composer(yaml.BaseLoader):
    """Makes a tree of nodes, with YAML 1.2's tags and without overflowing the stack."""

    depth = 0

    def compose_node(self, parent: Any, index: Any) -> Any:
        self.depth += 1
        if self.depth > MAX_DEPTH:
            raise _refusal(_TOO_DEEP, parent.start_mark)
        node = super().compose_node(parent, index)
        self.depth -= 1
        return node


for _kind, (_pattern, _) in _SCALARS.items():
    _Composer.add_implicit_resolver(_TAG + _kind, re.compile(rf"(?:{_pattern})\Z"), None)


class _Builder:
    """Turns nodes into values. Each use of an alias makes a copy, counted against the limits."""

    def __init__(self) -> None:
        self.lines: dict[KeyPath, int] = {}
        self.mistakes: list[Mistake] = []
        self.values = 0

    def document(self, root: yaml.Node | None) -> Document:
        content = None if root is None else self.build(root, (), depth=1)
        return Document(content, self.lines, self.mistakes)

    def build(self, node: yaml.Node, path: KeyPath, depth: int) -> Any:
        self.values += 1
        if self.values > MAX_VALUES:
            problem = f"more than {MAX_VALUES:,} values with aliases expanded, the limit"
            raise _refusal(f"{problem} for a runcard", node.start_mark)
        if depth > MAX_DEPTH:
            raise _refusal(_TOO_DEEP, node.start_mark)
        kind = node.tag.removeprefix(_TAG)
        if isinstance(node, yaml.MappingNode) and kind == "map":
            return self.mapping(node, path, depth)
        if isinstance(node, yaml.SequenceNode) and kind == "seq":
            return [self.entry(item, item, (*path, i), depth) for i, item in enumerate(node.value)]
        if isinstance(node, yaml.ScalarNode) and kind in _SCALARS:
            pattern, convert = _SCALARS[kind]
            # A hundred digits are beyond any setting, and thousands are beyond Python's `int`.
            if re.fullmatch(pattern, node.value) and (kind == "str" or len(node.value) < 100):
                return convert(node.value)
        raise _refusal(f"this value cannot be read as {kind!r}", node.start_mark)

    def entry(self, start: yaml.Node, node: yaml.Node, path: KeyPath, depth: int) -> Any:
        self.lines[path] = start.start_mark.line + 1
        return self.build(node, path, depth + 1)

    def mapping(self, node: yaml.MappingNode, path: KeyPath, depth: int) -> dict[str, Any]:
        content: dict[str, Any] = {}
        first_lines: dict[str, int] = {}
        # Merges come first, wherever they stand, so that the block's own keys override them.
        for key, value in sorted(node.value, key=lambda pair: pair[0].tag != _TAG + "merge"):
            if not isinstance(key, yaml.ScalarNode):
                raise _refusal("a key must be a name, not a list or a block", key.start_mark)
            name, line = key.value, key.start_mark.line + 1
            if name in first_lines:
                message = f"Already given on line {first_lines[name]}. Keep only one."
                self.mistakes.append(Mistake((*path, name), message, line))
            first_lines.setdefault(name, line)
            if key.tag != _TAG + "merge":
                content[name] = self.entry(key, value, (*path, name), depth)
                continue
            for block in reversed(value.value if isinstance(value, yaml.SequenceNode) else [value]):
                if not isinstance(block, yaml.MappingNode):
                    raise _refusal("`<<` merges only blocks of keys", key.start_mark)
                content |= self.build(block, path, depth + 1)
        return content
