"""Reading HistFactory workspaces, with their patches."""

import gc
import gzip
import json
import warnings
import zlib
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from n3fit.errors import InputError, require_packages, suggestion

MAX_BYTES, MAX_DEPTH = 2**29, 20


def read_json(path: Path) -> Any:
    """Read JSON, through gzip if the name ends in .gz."""
    # The collector would go through a patchset's millions of objects again and again.
    was_collecting = gc.isenabled()
    gc.disable()
    try:
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as stream:
            text = stream.read(MAX_BYTES + 1)
        if len(text) > MAX_BYTES:
            raise InputError(f"{path} is larger than {MAX_BYTES >> 20} MiB, the limit for JSON.")
        return json.loads(text)
    except RecursionError:
        raise InputError(f"{path} is nested too deeply. Check that it is the right file.") from None
    except (ValueError, EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise InputError(
            f"{path} is not JSON: {error}. If it is damaged, write or fetch it again. A gzipped "
            "file's name must end in .gz."
        ) from None
    finally:
        if was_collecting:
            gc.enable()


@contextmanager
def using_pyhf(source: object) -> Iterator[Any]:
    """Yield the module `pyhf`, and turn what it or a patch raises into an `InputError`."""
    require_packages("A HistFactory workspace", "pyhf")
    import pyhf
    from jsonpatch import JsonPatchException, JsonPointerException

    known: list[Any] = [kind for kind in vars(pyhf.exceptions).values() if isinstance(kind, type)]
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "jsonschema.RefResolver", DeprecationWarning)
        try:
            yield pyhf
        except (*known, JsonPatchException, JsonPointerException) as error:
            words = " ".join(str(error).split()).rstrip(".")
            short = words if len(words) < 400 else f"{words[:200]} … {words[-150:]}"
            raise InputError(f"{source}: {short}. Fix the workspace or its patch.") from None


def validate(spec: dict[str, Any], source: object) -> None:
    """Check pyhf's schema. That is slow, so it first sees one item of each form in every list."""

    def thinned(item: Any, depth: int) -> tuple[Any, Hashable]:
        if depth > MAX_DEPTH:
            raise InputError(f"{source} is nested more than {MAX_DEPTH} deep, the limit.")
        if isinstance(item, dict):
            parts = {key: thinned(value, depth + 1) for key, value in item.items()}
            form = repr(item.get("type")), *((key, part[1]) for key, part in parts.items())
            return {key: part[0] for key, part in parts.items()}, form
        if isinstance(item, list):
            forms = {form: kept for kept, form in (thinned(value, depth + 1) for value in item)}
            return list(forms.values()), frozenset(forms)
        return item, type(item).__name__

    with using_pyhf(source) as pyhf:
        try:
            pyhf.schema.validate(thinned(spec, 0)[0], "workspace.json")
        except pyhf.exceptions.InvalidSpecification:
            pyhf.schema.validate(spec, "workspace.json")


def read_workspace(
    path: Path | str,
    patches: Sequence[Path | str] = (),
    patchset: Path | str | None = None,
    name: str | None = None,
    content: Any = None,
) -> dict[str, Any]:
    """Return a workspace with the patch `name` of a patchset, and then the `patches`, applied.

    `content` is the file's, if that has been read already.
    """
    if (patchset is None) != (name is None):
        raise InputError("`patchset=` and `patch_name=` go together. Give both, or neither.")
    spec = read_json(Path(path)) if content is None else content
    if not isinstance(spec, dict) or "channels" not in spec:
        raise InputError(f"{path} has no `channels`, so it is no HistFactory workspace.")
    if patchset is not None:
        spec = _patched(spec, _from_patchset(Path(patchset), str(name), spec, path), patchset)
    for patch in patches:
        spec = _patched(spec, read_json(Path(patch)), patch)
    return dict(spec)


def _patched(spec: Any, operations: Any, source: object) -> Any:
    if not (isinstance(operations, list) and all(isinstance(op, dict) for op in operations)):
        raise InputError(f"{source} is no list of JSON operations. A patchset needs `patchset=`.")
    with using_pyhf(source):
        import jsonpatch

        patched = jsonpatch.apply_patch(spec, operations, in_place=True)
    if not isinstance(patched, dict):
        raise InputError(f"{source} leaves no workspace. Fix its paths.")
    return patched


def _from_patchset(path: Path, name: str, spec: dict[str, Any], source: object) -> Any:
    content = read_json(path)
    try:
        patches = {str(patch["metadata"]["name"]): patch for patch in content["patches"]}
    except (TypeError, KeyError):
        raise InputError(f"{path} is no patchset. A single patch needs `patch=`.") from None
    if name not in patches:
        hint = suggestion(name, patches) or f" It has such names as {next(iter(patches), None)}."
        raise InputError(f"{path} has no patch named {name}.{hint}")
    # Validating the hundreds of other patches would take longer than the fits.
    content["patches"] = [patches[name]]
    del patches
    with using_pyhf(path) as pyhf:
        try:
            pyhf.PatchSet(content).verify(spec)
        except pyhf.exceptions.PatchSetVerificationError:
            raise InputError(
                f"{path} was made for another workspace than {source}. Give the one that was "
                "published with it, unchanged."
            ) from None
    return content["patches"][0]["patch"]
