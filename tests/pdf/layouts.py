"""Small LHAPDF sets in many layouts, written without any of n3fit's code."""

import math
from itertools import pairwise

import numpy as np

QUARKS = ("Down", "Up", "Strange", "Charm", "Bottom", "Top")
PARTONS = (-5, -4, -3, -2, -1, 1, 2, 3, 4, 5, 21)
SUBGRIDS = ((1.3, 1.8, 2.6, 3.6, 4.75), (4.75, 8, 15, 40, 91, 300))


def alphas(q, at_mz=0.118):
    return at_mz / (1 + at_mz * 23 / (6 * math.pi) * math.log(q / 91.1876))


def table(scales, at_mz=0.118):
    return {"AlphaS_Qs": list(scales), "AlphaS_Vals": [round(alphas(q, at_mz), 7) for q in scales]}


def xf(pid, x, q, member, subgrid=0):
    """It is negative at large x for strangeness, and it jumps from one subgrid to the next."""
    shape = (3 if pid in (0, 21) else 0.2) * x ** (-0.1 - 0.02 * np.log(q)) * (1 - x) ** 3
    wobble = 0.03 * bool(member) * np.cos(0.4 * member * np.log(x) + (pid or 21) + member)
    return shape * (1 + wobble + 0.02 * subgrid) - 0.03 * x * (abs(pid) == 3)


def x_nodes(count=8, last=1.0):
    return [*np.geomspace(1e-6, 0.1, count, endpoint=False), *np.linspace(0.1, last, 5)]


def write_set(folder, members=5, info=None, own=lambda member: {}, style=None, **layout):
    """Write a Hessian set. A key that is None is left out.

    `own(member)` has a member's keys. It may override the layout: `x`, `subgrids` and `ids`.
    """
    style = {"number": ".7e", "space": " ", "colon": ": ", "end": "\n", "note": ""} | (style or {})
    layout = {"x": x_nodes(), "subgrids": SUBGRIDS, "ids": PARTONS} | layout
    keys = {
        "SetDesc": "'A toy --- with: odd text'", "SetIndex": 1, "Format": "lhagrid1",
        "DataVersion": 1, "NumMembers": members, "Flavors": list(layout["ids"]),
        "ErrorType": "hessian", "XMin": 1e-6, "XMax": 1, "MCharm": 1.3, "MBottom": 4.75,
        "AlphaS_Type": "ipol", **table([q for subgrid in SUBGRIDS for q in subgrid]),
    } | (info or {})  # fmt: skip

    def lines(keys):
        return [f"{k}{style['colon']}{v}{style['note']}" for k, v in keys.items() if v is not None]

    def row(numbers, form=style["number"]):
        return style["space"].join(format(number, form) for number in numbers)

    folder.mkdir(parents=True)
    (folder / f"{folder.name}.info").write_bytes(style["end"].join(lines(keys)).encode("latin-1"))
    for member in range(members):
        header = {"PdfType": "error" if member else "central", "Format": "lhagrid1"} | own(member)
        x, subgrids, ids = (header.pop(key, layout[key]) for key in ("x", "subgrids", "ids"))
        text = [*lines(header), "---"]
        for n, scales in enumerate(subgrids):
            points = np.repeat(x, len(scales)), np.tile(scales, len(x))
            values = np.transpose([xf(pid, *points, member, n) for pid in ids]).tolist()
            text += [row(x), row(scales), row(ids, "d"), style["note"].strip(), *map(row, values)]
            text.append("---")
        path = folder / f"{folder.name}_{member:04d}.dat"
        path.write_text("\n".join(filter(None, text)) + "\n")
    return folder


def random_set(folder, seed):
    """Write a set whose layout is drawn at random; return some scales that all members have."""
    rng = np.random.default_rng(seed)

    def pick(*choices):
        return choices[rng.integers(len(choices))]

    def cycle(*choices):
        """Even a few seeds in a row take every one."""
        return choices[seed % len(choices)]

    interpolator = cycle(None, "linear", "LogCubic", "cubic", "log", "logcubic", None)
    edges = [1.3, *sorted(rng.choice([2.0, 4.75, 30.0], rng.integers(4), replace=False)), 300]
    subgrids = []
    for low, high in pairwise(edges):
        # With two scales, LHAPDF's `cubic` reads memory that it has not set.
        count = pick(4, 6) if interpolator == "cubic" else pick(2, 3, 4, 6)
        start = low * pick(1, 1, 1.1, 0.93) if subgrids else low  # joined, a gap or an overlap
        subgrids.append(np.geomspace(start, high, count).round(5).tolist())
    ids = rng.permutation([*PARTONS, *pick((), (22,), (6, -6, 22), (11, -11))]).tolist()
    core = cycle("hessian", "symmhessian", "replicas", "Hessian", "REPLICAS")
    variations, varied = pick(
        ("", 0), ("", 0), ("+as", 2), ("+as+$mc", 3), ("+mur*muf+#mb", 5), ("+$a*#b*c", 4)
    )  # fmt: skip
    members = 1 + (7 if core.lower() == "replicas" else pick(4, 4, 5)) + varied
    info = {
        "ErrorType": core + variations, "ErrorConfLevel": pick(None, 68, 90, "'90'", "9.5e1"),
        "Interpolator": interpolator, "Extrapolator": pick(None, "Continuation", "nearest"),
        "ForcePositive": pick(None, 0, 1, 2, "", "'1'", 1.0), "forcepositive": pick(None, 2),
        "Flavors": pick(sorted(ids), str(ids)[1:-1], [13 if pid == 5 else pid for pid in ids]),
        "NumMembers": pick(members, f"0{members}"), "SetIndex": pick("", 7, None),
        "Authors": pick("A. Müller", "", '"B\n  C"'), "Particle": pick(None, 2212),
        "XMin": pick(1e-6, 1e-3, None), "XMax": pick(1, 0.9, None), "QMax": pick(50, 1e5, None),
        "MBottom": pick(4.75, "4.2\nMBottom: 4.5"),
    }  # fmt: skip
    scales = pick([1.5, 2, 3, 4.75, 4.75, 10, 30, 91], [1, 2, 5, 20, 100, 1000], [2, 8, 100])
    kind = cycle("ipol", "analytic", "in members", "ode", "IPOL", "in members")
    running = {
        "AlphaS_Type": kind, "AlphaS_OrderQCD": pick(None, 0, 1, 2, 3, 4, 5),
        "FlavorScheme": pick(None, "variable", "Fixed"), "NumFlavors": pick(None, 4, 5),
        "AlphaS_NumFlavors": pick(None, None, 5), "ThresholdBottom": pick(None, 6),
    }  # fmt: skip
    if pick(True, False):
        prefix = pick("Threshold", "AlphaS_Threshold", "AlphaS_M")
        running |= dict(zip([prefix + q for q in QUARKS], (0, 0, 0, 1.7, 4.75, 170), strict=True))
    if kind == "analytic":
        lambdas = {"AlphaS_Lambda3": pick(None, 0.34), "AlphaS_Lambda4": 0.3, "AlphaS_Lambda5": 0.2}
        info |= running | lambdas
    elif kind == "ode":
        # From the true M_Z, LHAPDF would take seconds for each member.
        reference = {"AlphaS_MassReference": pick(6.5, 8), "AlphaS_Reference": 0.19}
        info |= running | reference | {"MZ": 6.5, "AlphaS_MZ": 0.2, "AlphaS_Qs": scales}
    elif kind == "in members":
        info |= {"AlphaS_Qs": None, "AlphaS_Vals": None}
    else:
        info |= table(scales) | {"AlphaS_Type": kind}
    last, own_nodes, own_coupling = pick(1.0, 1.0, 0.99262), rng.random() < 0.3, rng.random() < 0.6

    def own(member):
        keys, step = {"MemDesc": f"Member --- {member}"}, 0.001 * math.sin(member)
        if kind == "in members" or (own_coupling and member % 2):
            others = [1.2, 3, 9, 50] if own_nodes and member % 3 else scales
            keys |= {"AlphaS_Lambda5": 0.2 + step, "AlphaS_Reference": 0.19 + step}
            keys |= table(others, 0.118 + step)
        if own_nodes:
            keys["x"] = x_nodes(8 + member % 3, last)
        if own_nodes and member == members - 1:
            keys |= {"subgrids": SUBGRIDS, "ForcePositive": 0}
        return keys

    style = {
        "number": pick(".7e", ".12g", "15.8E"), "space": pick(" ", "\t", "   "),
        "colon": pick(": ", ":\t", " :   "), "end": pick("\n", "\r\n"), "note": pick("", " # so"),
    }  # fmt: skip
    write_set(folder, members, info, own, style, x=x_nodes(8, last), subgrids=subgrids, ids=ids)
    return [*edges, *(subgrid[0] for subgrid in subgrids), *rng.uniform(1.3, 6, 3), 21.0, 170.0]
