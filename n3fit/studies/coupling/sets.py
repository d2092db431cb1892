"""LHAPDF sets at fixed values of α_s, each of which is refitted there, and a set with `+as`."""

import shutil
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from n3fit.analysis.fit import Fit
from n3fit.cluster import ClusterConfig
from n3fit.driver import run
from n3fit.errors import InputError
from n3fit.files import keep_other_files, staged
from n3fit.fit.set_folder import EXPORT_KEYS, set_folder
from n3fit.pdf.lhagrid import (
    MemberFile,
    info_path,
    info_text,
    member_path,
    member_pattern,
    read_info,
)
from n3fit.studies.coupling.refits import FOLDER, alphas_name, refit_job, with_alphas

#: Records the sets from which one with `+as` was made.
PARTS_KEY = "N3fitAlphasSets"


def check_values(values: Sequence[float], pdfas: bool) -> None:
    """Refuse values that cannot name a set, before anything is fitted."""
    for value in values:
        if not (0 < value < 1 and round(value, 4) == value):
            raise InputError(f"`sets=` takes values such as 0.1165, and not {value}.")
    if pdfas and not len(values) == len(set(values)) == 3:
        raise InputError(
            "`pdfas=True` needs three values in `sets=`: the lower, central and upper α_s."
        )


def write_sets(
    main: Fit, values: Sequence[float], pdfas: bool, cluster: ClusterConfig | None, **options: Any
) -> list[Path]:
    """Fit and export as many replicas as `main` has at each value, and return the sets' folders."""
    folders = []
    for value in sorted(set(values)):
        card = with_alphas(main.runcard, {"value": value})
        path = refit_job(main, alphas_name(main, value), card).folder.path
        run(card, len(main), path, cluster=cluster, report=False, **options)
        folders.append(set_folder(path))
    if pdfas:
        name = f"{folders[1].name}_pdfas"
        folders.append(_join(*folders, target=main.path / FOLDER / name, force=options["force"]))
    return folders


def _join(lower: Path, central: Path, upper: Path, *, target: Path, force: bool) -> Path:
    """Write the central set, followed by the means of the other two as LHAPDF's `+as` members."""
    infos = [read_info(folder) for folder in (lower, central, upper)]
    sources, count = [info[EXPORT_KEYS[0]] for info in infos], infos[1]["NumMembers"]
    if target.exists() and not force:
        if read_info(target).get(PARTS_KEY) == sources:
            return target
        raise InputError(f"{target} was made from other sets. Add `force=True` to replace it.")
    low, _, high = (info["AlphaS_MZ"] for info in infos)
    keys = {key: value for key, value in infos[1].items() if key not in EXPORT_KEYS}
    keys |= {"NumMembers": count + 2, "ErrorType": "replicas+as", PARTS_KEY: sources}
    keys["SetDesc"] += (
        f". Members {count} and {count + 1} are refitted with alphas = {low} and {high}"
    )
    with staged(target) as draft:
        draft.mkdir()
        (draft / info_path(target).name).write_text(info_text(keys), encoding="utf-8")
        for number in range(count):
            shutil.copyfile(member_path(central, number), draft / member_path(target, number).name)
        for number, folder, info in ((count, lower, infos[0]), (count + 1, upper, infos[2])):
            mean = MemberFile.read(member_path(folder, 0))
            header = mean.header | {key: info[key] for key in ("AlphaS_MZ", "AlphaS_Vals")}
            (draft / member_path(target, number).name).write_text(
                replace(mean, header=header).text()
            )
        keep_other_files(target, draft, member_pattern(target))
    return target
