"""Tables from grids, against PineAPPL's own convolution with the PDF that `export` would write."""

import functools

import numpy as np
import pytest
from pineappl import boc, convolutions, interpolation
from pineappl.grid import Grid
from pineappl.pids import PidBasis
from pineappl.subgrid import ImportSubgridV1
from scipy.interpolate import CubicSpline

from n3fit.building.grids import grid_notes, prepare_grid
from n3fit.building.job import build_theory
from n3fit.errors import InputError
from n3fit.evolution import evolver
from n3fit.flavours import EVOLUTION_FROM_PARTONS, PARTON_IDS
from n3fit.theory import read_table
from n3fit.xgrids import EXPORT_X
from tests.toy import Q0, toy_partons

LO, NLO, LOG = (0, 2, 0, 0, 0), (1, 2, 0, 0, 0), (1, 2, 0, 1, 0)


def write_grid(path, scales, hadrons=(2212, 2212), orders=(LO, NLO, LOG), polarized=False, first=2):
    """Write a smooth grid with one bin for each Q."""
    sides, scale = len(hadrons), boc.ScaleFuncForm.Scale(0)
    kinds = [convolutions.ConvType(bool(leg), False) for leg in np.broadcast_to(polarized, sides)]
    grid = Grid(
        pid_basis=PidBasis.Pdg,
        channels=[boc.Channel([(ids[:sides], w)]) for ids, w in (([first, -1], 1), ([21, 1], 0.3))],
        orders=[boc.Order(*order) for order in orders],
        bins=boc.BinsWithFillLimits.from_fill_limits([0.5 * n for n in range(len(scales) + 1)]),
        convolutions=list(map(convolutions.Conv, kinds, hadrons)),
        interpolations=[interpolation.Interp(1, 1e4), *[interpolation.Interp(1e-9, 1)] * sides],
        kinematics=[boc.Kinematics.Scale(0), *map(boc.Kinematics.X, range(sides))],
        scale_funcs=boc.Scales(ren=scale, fac=scale, frg=boc.ScaleFuncForm.NoScale(0)),
    )
    x, rng = [0.01, 0.1, 0.4], np.random.default_rng(1)
    for order, n, channel in np.ndindex(len(orders), len(scales), 2):
        values = rng.uniform(size=(1, *[3] * sides)) * (np.outer(x, x) if sides == 2 else x)
        subgrid = ImportSubgridV1(values, [[scales[n] ** 2], *[x] * sides])
        grid.set_subgrid(order, n, channel, subgrid.into())
    grid.write_lz4(str(path))
    return path


@pytest.fixture(scope="module")
def convolve(theory):
    solver = evolver(theory.evolution, EXPORT_X)
    above = [n for n, scale in enumerate(solver.scales) if scale.nf == 5]

    @functools.cache
    def at(q2):
        return CubicSpline(np.log(EXPORT_X), solver.at(toy_partons(EXPORT_X)[None], q2**0.5)[0])

    def alphas(q2):
        side = above if q2 > 4.92**2 else list(range(above[0]))
        return float(
            CubicSpline([np.log(solver.scales[n].q ** 2) for n in side], solver.alphas[side])(
                np.log(q2)
            )
        )

    @functools.cache
    def xfx(pid, x, q2):
        return at(max(q2, Q0**2))(np.log(x))[PARTON_IDS.index(pid or 21)]

    def run(path, xir=1.0, xif=1.0):
        grid = Grid.read(str(path))
        qcd = np.array([order.as_tuple()[1] < 3 for order in grid.orders()])
        proton = convolutions.Conv(convolutions.ConvType(False, False), 2212)
        return grid.convolve([proton], [xfx], alphas, order_mask=qcd, xi=[(xir, xif, 1.0)])

    return run


def predict(folder, name):
    table = read_table(folder / "fastkernel" / name, Q0)
    return table.convolve(table.x, (toy_partons(table.x) @ EVOLUTION_FROM_PARTONS.T)[None])[0]


@pytest.mark.slow
def test_real_grids_give_their_own_predictions(shared, write_theory, convolve, tmp_path):
    (folder,) = build_theory(write_theory(), grids=[shared / "grids"], into=tmp_path, cores=1)
    grids = sorted((shared / "grids").iterdir())
    assert len(grids) == 7
    for path in grids:
        assert predict(folder, path.name) == pytest.approx(convolve(path), rel=1e-3), path.name


def test_scale_variations(shared, write_theory, convolve, tmp_path):
    path = shared / "grids" / "ATLAS_WP_7TEV.pineappl.lz4"
    folders = build_theory(write_theory(), grids=[path], into=tmp_path, scale_variations=7)
    assert [folder.name for folder in folders[:2]] == ["theory_7654321", "theory_76543211"]
    scales = [(1, 1), (2, 2), (0.5, 0.5), (1, 2), (1, 0.5), (2, 1), (0.5, 1)]
    for folder, (xir, xif) in zip(folders, scales, strict=True):
        assert f"XIF: {xif:.1f}" in (folder / "theory.yaml").read_text() or folder == folders[0]
        assert predict(folder, path.name) == pytest.approx(convolve(path, xir, xif), rel=1e-4)


@pytest.mark.parametrize("hadrons", [(2212, -2212), (-2212, 2212)])
def test_antiprotons_are_folded_in(write_theory, convolve, tmp_path, hadrons):
    path = write_grid(tmp_path / "W.pineappl.lz4", [3.0, 80.0], hadrons)
    (folder,) = build_theory(write_theory(), grids=[path], into=tmp_path)
    assert predict(folder, path.name) == pytest.approx(convolve(path), rel=1e-4)


def test_scales_that_differ_by_rounding(write_theory, convolve, tmp_path):
    path = write_grid(tmp_path / "W.pineappl.lz4", 80 * (1 + np.array([0, 1e-14, 1e-13, 1e-11])))
    (folder,) = build_theory(write_theory(), grids=[path], into=tmp_path)
    assert predict(folder, path.name) == pytest.approx(convolve(path), rel=1e-4)


def test_only_bins_below_q0_are_left_out(write_theory, convolve, tmp_path):
    path = write_grid(tmp_path / "W.pineappl.lz4", [10.0, 1.2, 80.0])
    (folder,) = build_theory(write_theory(), grids=[path], into=tmp_path)
    assert read_table(folder / "fastkernel" / path.name, Q0).uncomputed == (1,)
    assert predict(folder, path.name) == pytest.approx(convolve(path) * [1, 0, 1], rel=1e-4)


@pytest.mark.parametrize(
    ("scheme", "order", "in_dis"), [("FONLL-A", 1, 1), ("FONLL-B", 1, 2), ("FONLL-C", 2, 2)]
)
def test_the_orders_that_are_kept_are_pinekos(theory, tmp_path, scheme, order, in_dis):
    card = theory.card.model_copy(update={"FNS": scheme, "PTO": order})
    orders = [(power, 2, 0, 0, 0) for power in range(4)]
    for hadrons, last in (((2212,), in_dis), ((2212, 2212), order)):
        grid = prepare_grid(write_grid(tmp_path / "F.pineappl.lz4", [80.0], hadrons, orders), card)
        assert [kept.as_tuple() for kept in grid.orders()] == orders[: last + 1]


def test_grids_that_cannot_serve_are_refused(theory, tmp_path):
    path, varied = tmp_path / "W.pineappl.lz4", theory.card.model_copy(update={"XIF": 2.0})
    with pytest.raises(InputError, match="no logarithms of the scale that XIF varies"):
        prepare_grid(write_grid(path, [80.0], orders=(LO, NLO)), varied)
    assert "stops at NLO" in next(grid_notes(prepare_grid(path, theory.card), theory.evolution))
    for changes in ({"hadrons": (2212, 211)}, {"polarized": True}):
        with pytest.raises(InputError, match="unpolarised proton"):
            prepare_grid(write_grid(path, [80.0], **changes), theory.card)
    for first in (0, 11):
        with pytest.raises(InputError, match="rewrite its channels"):
            prepare_grid(write_grid(path, [80.0], first=first), theory.card)
    path.write_bytes(path.read_bytes()[:200])
    with pytest.raises(InputError, match="truncated"):
        prepare_grid(path, theory.card)
