"""Making workspaces: PDF nuisances as a patch, our template models, and the simplified form."""

import gzip
import itertools
import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from n3fit.analysis.fit import open_whole_set
from n3fit.analysis.pdf_set import PdfLike
from n3fit.arrays import Floats
from n3fit.errors import InputError, suggestion
from n3fit.files import DAMAGE, check_target, write_file
from n3fit.likelihood.barlow_beeston import GROUP
from n3fit.likelihood.base import pdf_names
from n3fit.likelihood.minimum import Posterior
from n3fit.likelihood.templates import Templates, dense
from n3fit.likelihood.workspace import PDF_MARK, Workspace, derivatives
from n3fit.likelihood.workspace_files import read_json

#: HistFactory has no free shape parameter, so such a nuisance gets a prior this many times wider.
WIDENING = 1000.0
#: Cells times nuisances. A workspace spells out every number, and pyhf keeps dense arrays.
MAX_NUMBERS = 10**6


def pdf_patch(
    workspace: Workspace, pdf: PdfLike, yields: Mapping[tuple[str, str], Floats]
) -> list[dict[str, Any]]:
    """Return the JSON patch that adds a set's coordinates as `histosys` modifiers.

    `yields` has each member's (members, bins), from member 0 on, by channel and sample. Only their
    ratios matter.
    """
    spec, pdf = workspace.spec, open_whole_set(pdf)
    if len(workspace.pdf):
        raise InputError("The workspace already has PDF nuisances. Give it without that patch.")
    samples = {
        (channel["name"], sample["name"]): (f"/channels/{c}/samples/{s}", sample["data"])
        for c, channel in enumerate(spec["channels"])
        for s, sample in enumerate(channel["samples"])
    }
    patch = []
    for key, members in yields.items():
        label = "/".join(key)
        if key not in samples:
            hint = suggestion(label, map("/".join, samples))
            raise InputError(f"The workspace has no channel and sample {label}.{hint}")
        path, nominal = samples[key]
        if members.shape[1] != len(nominal):
            raise InputError(f"{label} has {len(nominal)} bins, but yields for {members.shape[1]}.")
        expansion = pdf.rule.expansion(pdf.by_member(members, label))
        central, slope, bend = expansion.central, expansion.linear, expansion.quadratic
        scale = np.divide(nominal, central, out=np.zeros(len(central)), where=central != 0)
        middles = nominal + scale * (0 * slope if bend is None else bend)
        for name, middle, shift in zip(pdf_names(len(slope)), middles, scale * slope, strict=True):
            modifier = _histosys(name, middle + shift, middle - shift)
            patch.append({"op": "add", "path": f"{path}/modifiers/-", "value": modifier})
    mark = _pdf_mark(spec, pdf.name, pdf.fingerprint)
    return [*patch, {"op": "add", "path": "/measurements/-", "value": mark}]


def export(model: Templates) -> tuple[dict[str, Any], dict[float, float]]:
    """Return a workspace that pyhf has validated, and how far it is from the model.

    The two are equal at 0 and at each ±1σ. The second result has, for one nuisance at ±½, ±1 and
    ±2, the largest relative difference in any bin.
    """
    if len(model.nominal) * len(model.nuisances) > MAX_NUMBERS:
        raise InputError(f"Cells times nuisances are over {MAX_NUMBERS:,}, the limit for pyhf.")
    if not model.names and model.variances is None:
        raise InputError("The model has no parameter, and a workspace needs one.")
    samples = [_process_sample(model, process) for process in range(len(model.processes))]
    poi = model.names[model.of_interest[0]] if model.of_interest else ""
    spec = _workspace({"bins": (samples, model.data)}, {"poi": poi, "parameters": []})
    origin = model.origin
    if origin.pdf_set:
        spec["measurements"].append(_pdf_mark(spec, origin.pdf_set, origin.pdf_fingerprint))
    workspace, differences = Workspace(spec), dict.fromkeys((0.5, 1.0, 2.0), 0.0)
    for size, sign, name in itertools.product(differences, (1, -1), model.nuisances):
        point, exported = model.start.copy(), workspace.start.copy()
        point[model.names.index(name)] = sign * size
        unit = WIDENING if name in model.unconstrained else 1
        exported[workspace.names.index(name)] = sign * size / unit
        exact = model.expected(point)
        gaps = abs(workspace.expected(exported) - exact)[exact > 0] / exact[exact > 0]
        differences[size] = max(differences[size], float(gaps.max()))
    return spec, differences


def simplified(workspace: Workspace) -> dict[str, Any]:
    """Return the form with one background and one nuisance, from a fit without the signal."""
    fit = Posterior(workspace).minimise({workspace.strength: 0.0})
    if not fit.converged:
        raise InputError(f"The fit of {workspace.source} without a signal failed: {fit.failure}.")
    background = workspace.expected(fit.values)
    slopes = derivatives(workspace.expected, fit.values, np.arange(len(fit.values)), 1e-5)
    errors = np.sqrt((slopes * (fit.covariance @ slopes)).sum(axis=0))
    with_signal, without = workspace.start.copy(), workspace.start.copy()
    with_signal[workspace.strength], without[workspace.strength] = 1, 0
    signal = workspace.expected(with_signal) - workspace.expected(without)

    channels, strength = {}, _strength(workspace.poi)
    for name, bins in workspace.model.config.channel_slices.items():
        total, error = background[bins], errors[bins]
        modifier = _histosys("total_error", total + error, np.maximum(total - error, 0))
        samples = [
            {"name": "background", "data": total.tolist(), "modifiers": [modifier]},
            {"name": "signal", "data": signal[bins].tolist(), "modifiers": [strength]},
        ]
        channels[name] = samples, workspace.data[bins]
    bounds = {"name": workspace.poi, "bounds": [workspace.bounds[workspace.strength].tolist()]}
    return _workspace(channels, {"poi": workspace.poi, "parameters": [bounds]})


def check_output(path: Path, inputs: Sequence[Path], force: bool) -> None:
    """Refuse to replace a file, unless with `force` it is one that this module made."""
    if path.is_file() and any(each.exists() and path.samefile(each) for each in inputs):
        raise InputError(f"{path} is an input too. Choose another name with `output=`.")
    if path.is_file() and path.stat().st_size and not _is_ours(path):
        raise InputError(
            f"{path} exists, and is no workspace or patch that n3fit wrote. Remove it, or choose "
            "another name with `output=`."
        )
    check_target(path, "`output=`", force)


def write_output(content: Any, path: Path, inputs: Sequence[Path], force: bool) -> None:
    """Write a workspace or a patch, through gzip if the name ends in .gz."""
    check_output(path, inputs, force)
    text = f"{json.dumps(content)}\n".encode()
    write_file(path, gzip.compress(text, mtime=0) if path.suffix.lower() == ".gz" else text)


def _is_ours(path: Path) -> bool:
    """Neither has a place for metadata, so they are known by the names that we give."""
    with suppress(InputError, *DAMAGE):
        content = read_json(path)
        if isinstance(content, list):
            return bool(content[-1]["value"]["name"].startswith(PDF_MARK))
        channel = content["channels"][0]
        modifiers = [modifier["name"] for modifier in channel["samples"][0]["modifiers"]]
        is_export_or_simple = channel["name"] == "bins" or modifiers == ["total_error"]
        return is_export_or_simple and content["measurements"][0]["name"] == "measurement"
    return False


def _process_sample(model: Templates, process: int) -> dict[str, Any]:
    cells = np.flatnonzero(model.cell_processes == process)
    ups, downs = (np.exp(dense(model.log_factors(sign, cells)).T) for sign in (1, -1))

    def histogram(factors: Floats | float) -> Floats:
        yields = model.nominal[cells] * factors
        return np.bincount(model.cell_bins[cells], yields, len(model.data)).astype(float)

    name = model.processes[process]
    modifiers = [_strength(name)] if process in model.signals else []
    for nuisance, up, down in zip(model.nuisances, ups, downs, strict=True):
        # The first sample names every nuisance, so that those which move nothing are kept too.
        if process and (up == 1).all() and (down == 1).all():
            continue
        if nuisance in model.unconstrained:
            shift = WIDENING * (up - down) / 2
            modifiers.append(_histosys(nuisance, histogram(1 + shift), histogram(1 - shift)))
        elif len(cells) and np.ptp(up) + np.ptp(down) < 1e-12:
            factors = {"hi": float(up[0]), "lo": float(down[0])}
            modifiers.append({"name": nuisance, "type": "normsys", "data": factors})
        else:
            modifiers.append(_histosys(nuisance, histogram(up), histogram(down)))
    if model.variances is not None:
        # Exact samples have it too, since the factor of a bin acts on their sum.
        errors = np.sqrt(
            np.bincount(model.cell_bins[cells], model.variances[cells], len(model.data))
        ).tolist()
        modifiers.append({"name": GROUP, "type": "staterror", "data": errors})
    return {"name": name, "data": histogram(1.0).tolist(), "modifiers": modifiers}


def _histosys(name: str, high: Floats, low: Floats) -> dict[str, Any]:
    data = {"hi_data": high.tolist(), "lo_data": low.tolist()}
    return {"name": name, "type": "histosys", "data": data}


def _strength(name: str) -> dict[str, Any]:
    return {"name": name, "type": "normfactor", "data": None}


def _pdf_mark(spec: dict[str, Any], name: str, fingerprint: str) -> dict[str, Any]:
    """Return a copy of the first measurement, whose name records a PDF set."""
    return {**spec["measurements"][0], "name": f"{PDF_MARK} {fingerprint} {name}"}


def _workspace(channels: Mapping[str, tuple[Any, Floats]], config: Any) -> dict[str, Any]:
    """Take each channel's samples and observed counts, and the `config` of the one measurement."""
    return {
        "channels": [{"name": name, "samples": samples} for name, (samples, _) in channels.items()],
        "observations": [{"name": name, "data": n.tolist()} for name, (_, n) in channels.items()],
        "measurements": [{"name": "measurement", "config": config}],
        "version": "1.0.0",
    }
