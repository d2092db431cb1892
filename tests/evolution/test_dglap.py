import os
import subprocess
import sys
import tempfile
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from n3fit.errors import InputError
from n3fit.evolution import Scale, evolver, interpolation
from n3fit.evolution.couplings import InterpolatedEvolver
from n3fit.evolution.expanded import ExpandedEvolver
from n3fit.evolution.gaps import without_gaps
from n3fit.flavours import PARTON_IDS
from n3fit.xgrids import EXPORT_X
from tests.evolution import les_houches as lh
from tests.toy import toy_partons

FITTED_CHARM = replace(lh.VARIABLE, q0=1.65, IC=1, alphas=0.118, Qref=91.2, MaxNfPdf=5)


@pytest.mark.parametrize("name", lh.TABLES)
def test_les_houches_tables(name):
    theory, table = lh.TABLES[name]
    evolved = evolver(theory, EXPORT_X).at(lh.initial(EXPORT_X)[None], 100.0)[0]
    found = lh.columns(interpolation(EXPORT_X, lh.X) @ evolved)
    for column, expected in table.items():
        np.testing.assert_allclose(found[column], expected, rtol=1e-4, err_msg=column)


def test_les_houches_coupling():
    # hep-ph/0511119, table 14
    theory = lh.FOUR_FLAVOURS
    alphas = evolver(theory, EXPORT_X, scales=[Scale(100.0, 4)]).alphas
    assert alphas[0] == pytest.approx(0.110141, abs=1e-6)


def test_bottom_appears_on_the_upper_side_of_its_threshold_and_top_never():
    evolution = evolver(FITTED_CHARM, EXPORT_X)
    initial = toy_partons(EXPORT_X)
    xf = evolution.evolve(initial[None])[0]
    below, above = (evolution.scales.index((4.5, nf)) for nf in (4, 5))
    np.testing.assert_array_equal(xf[0], initial)
    assert not xf[below, :, PARTON_IDS.index(5)].any()
    assert xf[above, :, PARTON_IDS.index(5)].any()
    assert not xf[..., PARTON_IDS.index(6)].any()
    # The two-loop decoupling relation for a pole mass, hep-ph/9706430
    low, high = evolution.alphas[[below, above]]
    assert high / low - 1 == pytest.approx(7 / 24 * (low / np.pi) ** 2, rel=0.02)


@pytest.mark.parametrize("nf", [4, 5])
def test_a_missing_side_of_a_threshold_is_found_from_that_sides_nodes(nf):
    whole, initial = evolver(FITTED_CHARM, EXPORT_X), toy_partons(EXPORT_X)[None]
    scales = [scale for scale in whole.scales if scale != (4.5, nf)]
    closed = without_gaps(evolver(FITTED_CHARM, EXPORT_X, scales=scales), "eko.tar")
    assert closed.scales == whole.scales
    found, expected = (each.evolve(initial)[0][:, EXPORT_X > 1e-5] for each in (closed, whole))
    np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-4)
    np.testing.assert_allclose(closed.alphas, whole.alphas, rtol=1e-5)


@settings(max_examples=5)
@given(st.floats(-3, 3), st.floats(-3, 3), st.floats(2, 1e4))
def test_evolution_is_linear(a, b, q):
    one, other = toy_partons(EXPORT_X), lh.initial(EXPORT_X)
    xf = evolver(FITTED_CHARM, EXPORT_X).at(np.array([one, other, a * one + b * other]), q)
    np.testing.assert_allclose(xf[2], a * xf[0] + b * xf[1], rtol=1e-8, atol=1e-8)


@pytest.mark.parametrize(("order", "xif"), [(0, 2.0), (1, 0.5), (2, 2.0), (2, 0.5)])
def test_the_expanded_evolution_undoes_the_exact_one_up_to_the_next_order(order, xif):
    """Halving α_s must cut the shift of each parton by 2 at LO, by 4 at NLO and by 8 at NNLO."""
    theory, xf = replace(FITTED_CHARM, PTO=order, XIF=xif), toy_partons(EXPORT_X)
    used = np.ix_((EXPORT_X > 1e-3) & (EXPORT_X < 0.5), [PARTON_IDS.index(n) for n in (21, 2, -1)])
    solvers = (ExpandedEvolver(theory, EXPORT_X, [20.0], 5, alphas) for alphas in (0.06, 0.03))
    large, small = (np.linalg.norm((s.evolve(xf[None])[0, 0] - xf)[used], axis=0) for s in solvers)
    assert large / small == pytest.approx(2 ** (order + 1), rel=0.1)


def test_two_evolvers_do_not_disturb_each_other():
    first, initial = evolver(FITTED_CHARM, EXPORT_X), toy_partons(EXPORT_X)[None]
    before = first.at(initial, 100.0)
    evolver(replace(FITTED_CHARM, PTO=0), EXPORT_X)
    np.testing.assert_array_equal(first.at(initial, 100.0), before)


def test_nothing_is_extrapolated_or_made_from_nan():
    evolution, initial = evolver(FITTED_CHARM, EXPORT_X), toy_partons(EXPORT_X)[None]
    with pytest.raises(InputError, match=r"covers Q from 1\.65"):
        evolution.at(initial, 1.0)
    with pytest.raises(InputError, match="finite"):
        evolution.evolve(initial * np.nan)


@pytest.mark.parametrize("q", [1.65, 4.4, 4.5, 100.0, 1e5])
def test_weights_interpolate_a_table_on_one_side_of_a_threshold(q):
    evolution, initial = evolver(FITTED_CHARM, EXPORT_X), toy_partons(EXPORT_X)[None]
    near, weights = evolution.weights_at(q)
    assert [scale.nf for scale in evolution.scales[near]] == [4 if q < 4.5 else 5] * 6
    interpolated = np.tensordot(weights, evolution.evolve(initial)[0, near], axes=1)
    np.testing.assert_array_equal(interpolated, evolution.at(initial, q)[0])


def test_hoppet_prints_nothing_and_leaves_the_environment_as_it_was():
    script = (
        "import os; from n3fit.evolution import evolver;"
        "from n3fit.theory import read_card; from n3fit.xgrids import EXPORT_X;"
        "evolver(read_card(90000001), EXPORT_X);"
        "assert 'GFORTRAN_UNBUFFERED_PRECONNECTED' not in os.environ"
    )
    environment = {key: value for key, value in os.environ.items() if "GFORTRAN" not in key}
    # Fortran buffers what it writes to a regular file.
    with tempfile.TemporaryFile() as output:
        command = [sys.executable, "-c", script]
        subprocess.run(command, env=environment, stdout=output, stderr=output, check=True)
        output.seek(0)
        assert output.read() == b""


def test_interpolating_between_couplings_gives_the_evolution_at_another():
    scales, partons = [Scale(100.0, 5)], toy_partons(EXPORT_X)[None]

    def at(alphas):
        return evolver(replace(FITTED_CHARM, alphas=alphas), EXPORT_X, scales=scales)

    between = InterpolatedEvolver({a: at(a) for a in (0.118, 0.114, 0.116, 0.120)}, 0.1173)
    exact, inside = at(0.1173), (EXPORT_X > 1e-5) & (EXPORT_X < 0.7)
    assert between.alphas == pytest.approx(exact.alphas, rel=1e-7)
    found, expected = (each.evolve(partons)[0, 0, inside] for each in (between, exact))
    assert found == pytest.approx(expected, rel=1e-4, abs=1e-7)
