"""From a name, a file or a mapping to a checked `Runcard`.

Loading drops the keys that cannot matter, moves the others to their places in the schema, validates
the values, checks the keys against each other, and fills in the defaults that depend on other keys.
It reports all errors together.
"""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from n3fit import resources
from n3fit.runcard.card import BLOCK_OF_KEY, SCOPES, Origin, Runcard
from n3fit.runcard.consistency import contradictions
from n3fit.runcard.defaults import with_dependent_defaults, with_nnpdf40_parameters
from n3fit.runcard.other_keys import drop_anchor_holders, move_old_multipliers, without_dead_keys
from n3fit.runcard.problems import RuncardError, RuncardProblem, invalid_values
from n3fit.yaml_files import KeyPath, UnreadableYaml, YamlDocument, read_with_lines

_MOVED_OUT_OF_FITTING = ("trvlseed", "nnseed", "mcseed", "genrep", "save", "load", "parameters")
#: These take the place of required keys that are invalid, so that the others can be checked.
_PLACEHOLDERS = {"dataset_inputs": [{"dataset": "none"}], "theory": {"theoryid": 0}}


def load_runcard(path: Path | str) -> Runcard:
    """Read and check a runcard.

    Args:
        path: A YAML file, or the bare name of a runcard, such as "dis". See `find_runcard`.

    Returns:
        The runcard, with all defaults filled in.

    Raises:
        RuncardError: With a list of what is wrong, and the line of each error.

    Example:
        >>> load_runcard("quickstart")
        Runcard(datasets=11, theoryid=90000001)
    """
    path = find_runcard(path)
    return _checked(read_unchecked(path), str(path), path)


def parse_runcard(mapping: Mapping[str, Any], source: str = "runcard") -> Runcard:
    """Check a runcard that was built in Python.

    Args:
        mapping: The keys, as they would stand in a file. Numbers may be NumPy's, lists may be
            tuples or arrays, and paths may stand for text.
        source: What error messages call this runcard.

    Returns:
        The runcard, with all defaults filled in.

    Raises:
        RuncardError: With a list of what is wrong.

    Example:
        >>> datasets = [{"dataset": "HERA_NC_318GEV_EP-SIGMARED", "variant": "legacy"}]
        >>> card = parse_runcard({"dataset_inputs": datasets, "theory": {"theoryid": 90000001}})
        >>> card.parameters.epochs
        17000
    """
    return _checked(YamlDocument(_as_yaml_types(mapping)), source)


def load_earlier_runcard(path: Path | str) -> Runcard:
    """Read a runcard with the meaning that it has for NNPDF, and had for us up to 0.4.0.

    The data are split, and what `parameters` leaves out is NNPDF's default. Both are then spelt
    out in the card, so that it keeps this meaning when it is changed or written.
    """
    path = find_runcard(path)
    card = _checked(read_unchecked(path), str(path), path, is_earlier=True)
    validation = card.validation if "validation" in card.model_fields_set else "split"
    return card.with_whole_parameters().model_copy(update={"validation": validation})


def find_runcard(name: str | Path) -> Path:
    """Find the file that a runcard's name stands for.

    Args:
        name: A path or a bare name. A bare name that is not itself a file gets the ending `.yml`
            or `.yaml`, and is looked for in the working folder and then among the runcards that
            come with n3fit. A `Path`, or text with a slash, is always taken as a path.

    Returns:
        The file, or else `name` as a path, which does not exist.

    Example:
        >>> find_runcard("dis").name
        'dis.yml'
    """
    if not isinstance(name, str) or os.sep in name:
        return Path(name)
    folders = Path(), resources.runcards_folder()
    with_endings = [folder / f"{name}.{end}" for folder in folders for end in ("yml", "yaml")]
    # A folder does not count, because `n3fit run quickstart` makes one of that name. Unlike
    # `Path.is_file`, `os.path.isfile` survives a name that is too long.
    return next(filter(os.path.isfile, [Path(name), *with_endings]), Path(name))


def read_unchecked(path: Path) -> YamlDocument:
    """Read a runcard's keys without checking them, or raise a `RuncardError` if it is no YAML.

    Aliases are expanded, so the keys that only held their anchors are left out.
    """
    try:
        document = read_with_lines(path)
    except UnreadableYaml as error:
        raise RuncardError(str(path), [RuncardProblem((), *error.args)]) from None
    if isinstance(document.content, dict):
        drop_anchor_holders(document)
    return document


def _as_yaml_types(value: Any) -> Any:
    """Return a copy with the types that a file would give."""
    if isinstance(value, Mapping):
        return {key: _as_yaml_types(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_as_yaml_types(item) for item in value]
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    # This converts NumPy's numbers and arrays without importing NumPy.
    return value.tolist() if hasattr(value, "tolist") else value


def _checked(
    document: YamlDocument, source: str, file: Path | None = None, *, is_earlier: bool = False
) -> Runcard:
    if not isinstance(document.content, Mapping):
        message = "Not a runcard: expected keys such as `dataset_inputs` and `theory`."
        raise RuncardError(source, [RuncardProblem((), message)])
    dead: list[str] = []
    content, origins = _resolve_scopes(without_dead_keys(document.content, dead))
    old_keys = move_old_multipliers(content)
    card, errors = _validate(content)
    for key in _MOVED_OUT_OF_FITTING:
        if origins.get((key,)) == ("fitting", key):
            errors.append(((key,), f"`{key}` has moved out of `fitting`. Put it at the top level."))

    problems = [
        RuncardProblem(path, f"Already given on line {first}. Keep only one.", line)
        for path, line, first in document.repeated_keys
    ]
    for path, message in errors:
        written = _as_written(path, origins)
        problems.append(RuncardProblem(written, message, document.line_of(written)))
    if problems:
        raise RuncardError(source, problems)

    if not is_earlier and isinstance(content.get("parameters"), Mapping):
        card = with_nnpdf40_parameters(card, content["parameters"])
    folder = file.absolute().parent if file else None
    origin = Origin(folder, tuple(dict.fromkeys(dead)), old_keys)
    return with_dependent_defaults(card).with_origin(origin)


def _validate(content: Mapping[str, Any]) -> tuple[Runcard, list[tuple[KeyPath, str]]]:
    """Return a runcard of the valid top-level keys, and the path and message of each error."""
    try:
        card, errors = Runcard.model_validate(content), []
        invalid: set[str | int] = set()
    except ValidationError as error:
        errors = invalid_values(error, content)
        invalid = {details["loc"][0] for details in error.errors()}
        valid = [key for key in Runcard.model_fields if key in content and key not in invalid]
        card = Runcard.model_validate(_PLACEHOLDERS | {key: content[key] for key in valid})
    return card, [*errors, *contradictions(card, invalid)]


def _resolve_scopes(written: Mapping[str, Any]) -> tuple[dict[str, Any], dict[KeyPath, KeyPath]]:
    """Move each key of the `SCOPES` to its place in the schema, and record where it came from.

    Unknown keys stay where they are, for the schema to refuse.
    """
    blocks = {scope: written[scope] for scope in SCOPES if isinstance(written.get(scope), Mapping)}
    entries: list[tuple[tuple[str, ...], str, Any]] = [
        *(((), key, value) for key, value in written.items() if key not in blocks),
        *(((scope,), key, value) for scope in blocks for key, value in blocks[scope].items()),
    ]
    content: dict[str, Any] = {scope: {} for scope in blocks}
    origins: dict[KeyPath, KeyPath] = {}
    for place, key, value in entries:
        if value is None and (key in BLOCK_OF_KEY or key in SCOPES):
            continue
        target = BLOCK_OF_KEY.get(key, place)
        block = content.setdefault(target[0], {}) if target else content
        if isinstance(block, dict):  # otherwise the schema reports the malformed block
            block[key] = value
            origins[*target, key] = (*place, key)
    return content, origins


def _as_written(path: KeyPath, origins: Mapping[KeyPath, KeyPath]) -> KeyPath:
    """Translate a path in the schema to the path in the user's file."""
    for length in (2, 1):
        if path[:length] in origins:
            return (*origins[path[:length]], *path[length:])
    return path
