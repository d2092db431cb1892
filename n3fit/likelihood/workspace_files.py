"""Reading HistFactory workspaces, with their patches."""

import gzip
import importlib.util
import json
import warnings
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from n3fit.errors import InputError, suggestion

MAX_BYTES = 2**29


def read_json(path: Path) -> Any:
    """Read JSON, through gzip if the name ends in .gz."""
    try:
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as stream:
            if len(text := stream.read(MAX_BYTES + 1)) > MAX_BYTES:
                raise InputError(
                    f"{path} is larger than {MAX_BYTES >> 20} MiB, the limit for JSON."
                )
        return json.loads(text)
    except RecursionError:
        raise InputError(f"{path} is nested too deeply. Check that it is the right file.") from None
    except (ValueError, EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise InputError(
            f"{path} is not JSON: {error}. Mend it; a gzipped file's name must end in .gz."
        ) from None


@contextmanager
def using_pyhf(source: object) -> Iterator[Any]:
    """Yield the module, and word what it refuses."""
    if not all(map(importlib.util.find_spec, ("pyhf", "jax"))):
        raise InputError("HistFactory workspaces need pyhf and JAX. Run: pip install pyhf jax")
    import jsonpatch
    import jsonpointer
    import pyhf

    known = [each for each in vars(pyhf.exceptions).values() if isinstance(each, type)]
    refusals: tuple[Any, ...] = (
        *known,
        jsonpatch.JsonPatchException,
        jsonpointer.JsonPointerException,
    )
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "jsonschema.RefResolver", DeprecationWarning)
        try:
            yield pyhf
        except refusals as error:
            words = " ".join(str(error).split())
            short = words if len(words) < 400 else f"{words[:200]} … {words[-150:]}"
            raise InputError(
                f"{source}: {short.rstrip('.')}. Mend the workspace or its patch."
            ) from None


def read_workspace(
    path: Path | str,
    patches: Sequence[Path | str] = (),
    patchset: Path | str | None = None,
    name: str | None = None,
) -> dict[str, Any]:
    """Return a workspace with the patch `name` of a patchset, and then the `patches`, applied."""
    if (patchset is None) != (name is None):
        raise InputError("--patchset and --name go together. Give both, or neither.")
    spec = read_json(Path(path))
    if not isinstance(spec, dict) or "channels" not in spec:
        raise InputError(f"{path} has no `channels`, so it is no HistFactory workspace.")
    if patchset is not None:
        spec = _patched(spec, _from_patchset(Path(patchset), str(name), spec, path), patchset)
    for patch in patches:
        spec = _patched(spec, read_json(Path(patch)), patch)
    return dict(spec)


def _patched(spec: Any, operations: Any, source: object) -> Any:
    if not (isinstance(operations, list) and all(isinstance(op, dict) for op in operations)):
        raise InputError(f"{source} is no list of JSON operations. A patchset needs --patchset.")
    with using_pyhf(source):
        import jsonpatch

        if not isinstance(patched := jsonpatch.apply_patch(spec, operations), dict):
            raise InputError(f"{source} leaves no workspace. Mend its paths.")
    return patched


def _from_patchset(path: Path, name: str, spec: dict[str, Any], source: object) -> Any:
    content = read_json(path)
    try:
        patches = {str(each["metadata"]["name"]): each for each in content["patches"]}
    except (TypeError, KeyError):
        raise InputError(f"{path} is no patchset. A single patch needs --patch.") from None
    if name not in patches:
        hint = suggestion(name, patches) or f" It has such names as {next(iter(patches), None)}."
        raise InputError(f"{path} has no patch named {name}.{hint}")
    with using_pyhf(path) as pyhf:
        try:
            # Validating the hundreds of other patches would take longer than the fits.
            pyhf.PatchSet(content | {"patches": [patches[name]]}).verify(spec)
        except pyhf.exceptions.PatchSetVerificationError:
            raise InputError(
                f"{path} was made for another workspace than {source}. Give the one that was "
                "published with it, unchanged."
            ) from None
    return patches[name]["patch"]
