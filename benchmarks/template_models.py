"""Synthetic template models of the sizes of CMS's W helicity and unfolding fits.

The sizes are from J. Bendavid, "Experimental constraints on PDFs for precision electroweak
measurements" (2019). Each has 180 million events and asymmetric variations. A size whose name ends
in `_stat` has templates with statistical errors.
"""

from typing import NamedTuple

import numpy as np

EVENTS = 180e6
#: Of a simulated event of a signal, and of a background.
WEIGHTS = 0.5, 4.0


class Size(NamedTuple):
    #: Of the two axes of the bins, and of the signals.
    bins: tuple[int, int]
    signals: tuple[int, int]
    backgrounds: int
    nuisances: int
    sparse: bool
    exact: bool = True


SIZES = {
    "144x12x20": Size((12, 12), (4, 3), 3, 20, False),
    "1444x96x70": Size((38, 38), (12, 8), 5, 70, False),
    "1824x96x257": Size((48, 38), (12, 8), 5, 257, False),
    "1296x648x444": Size((36, 36), (36, 18), 7, 444, True),
}
SIZES |= {f"{name}_stat": size._replace(exact=False) for name, size in SIZES.items()}


def model_arrays(size: Size, seed: int = 1) -> dict:
    """Return the arguments of `template_model`, with data that lie on the nominal yields."""
    rng = np.random.default_rng(seed)
    place, centre = (
        (np.indices(shape).reshape(2, -1).T + 0.5) / shape for shape in (size.bins, size.signals)
    )
    # A signal is smeared over its neighbours' bins; in a dense model it has tails in all.
    distances = (((place[:, None] - centre) * size.signals) ** 2).sum(axis=2)
    signals = np.exp(-distances / 0.7)
    signals = np.where(distances < 8, signals, 0) if size.sparse else signals + 1e-4
    backgrounds = np.exp(place @ rng.normal(size=(2, size.backgrounds)))
    nominal = EVENTS * np.hstack(
        [0.9 * signals / signals.sum(), 0.1 * backgrounds / backgrounds.sum()]
    )

    bins, processes = np.nonzero(nominal)
    entries, ups = [], []
    for k in range(size.nuisances):
        # A quarter of a sparse model's nuisances act everywhere, and the others on a few bins.
        affected = np.arange(len(bins))
        if size.sparse and k % 4:
            affected = np.flatnonzero(abs(place - rng.random(2)).max(axis=1)[bins] < 0.1)
        wave = np.cos(place @ rng.normal(0, 6, 2) + rng.uniform(0, 6))
        ups.append(
            rng.uniform(0.002, 0.02)
            * wave[bins[affected]]
            * rng.normal(1, 0.3, nominal.shape[1])[processes[affected]]
        )
        if size.sparse:
            entries.append(
                np.stack([bins[affected], processes[affected], np.full(len(affected), k)], axis=1)
            )
    lopsided = rng.uniform(0.8, 1.2, size.nuisances)
    names = [f"signal_{n}" for n in range(len(centre))]
    arrays = {
        "data": nominal.sum(axis=1),
        "nominal": nominal,
        "processes": names + [f"background_{n}" for n in range(size.backgrounds)],
        "signals": names,
        "nuisances": [f"nuisance_{k}" for k in range(size.nuisances)],
        "groups": [f"group_{k % 5}" for k in range(size.nuisances)],
    }
    if size.sparse:
        entries, up = np.vstack(entries), np.concatenate(ups)
        return arrays | {
            "entries": entries,
            "log_up": up,
            "log_down": -up * lopsided[entries[:, 2]],
        }
    up = np.stack(ups, axis=1).reshape(*nominal.shape, -1)
    return arrays | {"log_up": up, "log_down": -up * lopsided}


def with_pseudodata(size: Size, seed: int = 1) -> dict:
    """The true strengths lie about 5% from 1, and the nuisances are drawn from their priors.

    Templates that are not exact are drawn about the true ones, from which the data come.
    """
    from n3fit.likelihood import template_model

    arrays, rng = model_arrays(size, seed), np.random.default_rng(seed + 1)
    model = template_model(**arrays)
    truth = model.start + rng.normal(size=len(model.start)) * np.where(model.constrained, 1, 0.05)
    arrays["data"] = rng.poisson(model.expected(truth)).astype(float)
    if not size.exact:
        weights = np.where(np.isin(arrays["processes"], arrays["signals"]), *WEIGHTS)
        arrays["nominal"] = weights * rng.poisson(arrays["nominal"] / weights)
        arrays["variances"] = weights * arrays["nominal"]
    return arrays
