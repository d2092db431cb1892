"""The keys of an LHAPDF set: those of its `.info` file, and those with which a member begins.

They are YAML, but LHAPDF's parser forgives more than PyYAML does, and takes every value as text.
"""

import re
import zlib
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from n3fit.arrays import Floats
from n3fit.errors import InputError

#: The version of the keys that we add, all of which start with `N3fit`. 2 has checksums.
FORMAT_VERSION = 2
CHECKSUM_KEY = "N3fitChecksum"
#: True in a set whose replicas each have their own α_s.
OWN_ALPHAS_KEY = "N3fitOwnAlphas"
QUARKS = ("Down", "Up", "Strange", "Charm", "Bottom", "Top")
#: What holds unless a set says otherwise, as in the `lhapdf.conf` that comes with LHAPDF 6.5.
DEFAULTS = {
    "Format": "lhagrid1", "Particle": 2212, "Interpolator": "logcubic",
    "Extrapolator": "continuation", "ForcePositive": 0, "AlphaS_Type": "analytic", "MZ": 91.1876,
    "MDown": 0.005, "MUp": 0.002, "MStrange": 0.1, "MCharm": 1.29, "MBottom": 4.19, "MTop": 172.9,
}  # fmt: skip
#: The keys on which a member's xf and α_s depend.
PHYSICS_KEYS = re.compile(
    rf"AlphaS_\w+|MZ|(M|Threshold)({'|'.join(QUARKS)})|FlavorScheme|NumFlavors|Flavors|Particle"
    "|Interpolator|Extrapolator|ForcePositive"
)
#: The keys that a checksum covers. Users are free to edit all others.
_CHECKED_KEYS = re.compile(
    rf"{PHYSICS_KEYS.pattern}|Format|NumMembers|ErrorType|ErrorConfLevel|OrderQCD|[XQ](Min|Max)"
    rf"|PdfType|FromMCReplica|(?!{CHECKSUM_KEY})N3fit\w+"
)
#: These stay text even if they look like numbers, as 2109.02650 does.
_PROSE_KEYS = ("SetDesc", "MemDesc", "PdfDesc", "Authors", "Reference", "Note")
_WORDS = {"": None, "~": None, "null": None, "true": True, "false": False}
_NUMBER = re.compile(r"\s*[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")
#: Without a point or a signed exponent, a word such as 12e34 may be a hash.
_FLOAT = re.compile(r"[-+]?((\d+\.\d*|\.\d+)([eE][-+]?\d+)?|\d+[eE][-+]\d+)")
#: LHAPDF forgives a last line that has no key and closes nothing, or leaves a quotation open.
_LOOSE_END = re.compile(r"""\n(\w(?!.*:(\s|$))[^\n\]}'"]*|\w+: +"[^\n"]*)\Z""")


def parse_keys(path: Path, content: bytes) -> dict[str, Any]:
    """Return the keys in some `content` of the file `path`. Of two with one name, the last holds.

    >>> parse_keys(Path("a.info"), b"SetIndex:\\nXMin: 1e-9\\nReference: 2109.02650")
    {'SetIndex': None, 'XMin': 1e-09, 'Reference': '2109.02650'}
    """
    try:
        text = content.decode("utf-8-sig")
    except UnicodeDecodeError:
        text = content.decode("latin-1")
    # LHAPDF reads only the first document, and takes control characters as any others.
    text = re.split(r"\n(?:---|\.\.\.)(?!\S)", text)[0]
    text = re.sub(r"[\x01-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f]", " ", text)
    text = _LOOSE_END.sub("", text.rstrip())
    with suppress(yaml.YAMLError, RecursionError):
        document = yaml.compose(text, yaml.CBaseLoader)
        if isinstance(document, yaml.MappingNode):
            return dict(_value(document))
    raise damaged(path, "its keys are not valid YAML")


def _value(node: Any, is_prose: bool = False) -> Any:
    if isinstance(node, yaml.MappingNode):
        return {str(k.value): _value(v, k.value in _PROSE_KEYS) for k, v in node.value}
    if isinstance(node, yaml.SequenceNode):
        return [_value(item, is_prose) for item in node.value]
    if node.style:
        return node.value
    if not is_prose and re.fullmatch(r"[-+]?\d{1,15}", node.value):
        return int(node.value)
    if not is_prose and _FLOAT.fullmatch(node.value):
        return float(node.value)
    return _WORDS.get(node.value.lower(), node.value)


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True


_Dumper.add_representer(
    list, lambda dumper, items: dumper.represent_sequence("tag:yaml.org,2002:seq", items, True)
)


def keys_text(keys: Mapping[str, Any]) -> str:
    """Give each key one line, since some readers go line by line. A checksum is left out."""
    kept = {key: value for key, value in keys.items() if key != CHECKSUM_KEY}
    return yaml.dump(kept, Dumper=_Dumper, sort_keys=False, width=2**30)


def checksum_line(text: str, body: bytes = b"") -> str:
    """Return the line that vouches for the keys in `text`, and for the numbers that follow them."""
    return f"{CHECKSUM_KEY}: {_checksum(parse_keys(Path('keys'), text.encode()), body)}\n"


def checked_keys(path: Path, header: bytes, body: bytes = b"") -> dict[str, Any]:
    """Return a file's keys without its checksum, with which they and its `body` must agree."""
    keys = parse_keys(path, header)
    if CHECKSUM_KEY in keys and keys.pop(CHECKSUM_KEY) != _checksum(keys, body):
        raise InputError(
            f"{path} is damaged: it has changed since n3fit wrote it. Write or install the set "
            f"again. If you changed the file on purpose, delete its line `{CHECKSUM_KEY}`."
        )
    return keys


def _checksum(keys: Mapping[str, Any], body: bytes) -> str:
    """The order of the keys, their quoting and the kind of line ending make no difference."""
    covered = sorted((key, value) for key, value in keys.items() if _CHECKED_KEYS.fullmatch(key))
    numbers = body.replace(b"\r\n", b"\n") if b"\r" in body else body
    return f"crc32-{zlib.crc32(numbers, zlib.crc32(ascii(covered).encode())):08x}"


def damaged(path: Path, why: str) -> InputError:
    return InputError(f"{path} is truncated or damaged: {why}. Write or install the set again.")


class Settings:
    """Keys as LHAPDF looks them up: a member's own, or else its set's, or else the `DEFAULTS`."""

    def __init__(self, path: Path, info: Mapping[str, Any], own: Mapping[str, Any] | None = None):
        #: The `.info` file, for messages.
        self.path = path
        self.values: dict[str, Any] = {**DEFAULTS, **info, **(own or {})}

    def __contains__(self, key: str) -> bool:
        return key in self.values

    def word(self, key: str, default: str = "") -> str:
        return str(self.values.get(key, default)).lower()

    def choice(self, key: str, *known: str) -> str:
        if self.word(key) not in known:
            raise self.fault(key, f"one of {', '.join(known)}")
        return self.word(key)

    def number(self, key: str, default: float = 0) -> float:
        """Return the number with which a value begins. As in LHAPDF, it is 0 if there is none."""
        start = _NUMBER.match(str(self.values.get(key, default)))
        return float(start[0]) if start else 0.0

    def numbers(self, key: str) -> Floats:
        """Return a list of numbers, which needs no brackets."""
        value = self.values.get(key)
        items = value if isinstance(value, list) else str(value).strip("[], ").split(",")
        if set(map(type, items)) in ({int}, {float}) and np.isfinite(items).all():
            return np.array(items, float)
        starts = [_NUMBER.match(str(item)) for item in items]
        if not (starts and all(starts)):
            raise self.fault(key, "a list of numbers, such as [1, 2]")
        return np.array([float(start[0]) for start in starts if start])

    def fault(self, key: str, wanted: str) -> InputError:
        return InputError(
            f"{self.path}: {key} must be {wanted}. Mend it there, or in a member that has its own."
        )
