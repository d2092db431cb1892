import sys
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from n3fit.errors import InputError
from n3fit.evolution import evolver
from n3fit.evolution.settings import standard_scales
from n3fit.theory import read_card
from n3fit.xgrids import EXPORT_X


@pytest.fixture(scope="module")
def nnpdf40():
    return read_card(40000000)


def test_scales_are_those_of_nnpdf(nnpdf40):
    scales = standard_scales(nnpdf40)
    assert [scale.nf for scale in scales] == [4] * 12 + [5] * 38
    expected = [1.65, 1.7874388, 4.92, 4.92, 5.5493622, 60599.32, 1e5]
    np.testing.assert_allclose([scales[i].q for i in (0, 1, 11, 12, 13, 48, 49)], expected, 1e-6)


@given(q0=st.floats(1, 20), most=st.integers(3, 6))
def test_subgrids_meet_and_can_be_interpolated(nnpdf40, q0, most):
    scales = standard_scales(replace(nnpdf40, q0=round(q0, 2), MaxNfPdf=most))
    q, nf = np.array(scales).T
    assert (q[0], q[-1], nf[-1]) == (round(q0, 2), 1e5, most)
    np.testing.assert_array_equal(np.sign(np.diff(q)), 1 - np.diff(nf))
    assert np.unique(nf, return_counts=True)[1].min() >= 4


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("PTO", 4), ("HQ", "MSBAR"), ("XIF", 2.0), ("XIR", 0.5), ("ModEv", "EXP"), ("FNS", "FFNS"),
        ("SxRes", 1), ("MaxNfAs", 6), ("nf0", 3), ("nfref", 4), ("PTO_matching", (1, 0)),
        ("alphas", 0.3), ("Qref", 0.1),
    ],
)  # fmt: skip
def test_settings_that_cannot_be_honoured_are_named(nnpdf40, key, value):
    with pytest.raises(InputError, match=f"theory 40000000: {key}: "):
        evolver(replace(nnpdf40, **{key: value}), EXPORT_X)


@pytest.mark.parametrize(
    ("changes", "why"),
    [
        ({}, "ModEv: TRN"),
        ({"ModEv": "EXA", "kbThr": 2.0}, "thresholds away"),
        ({"ModEv": "EXA", "q0": 1.0}, "fitted charm below"),
        ({"ModEv": "EXA", "polarised": True}, "polarised evolution beyond NLO"),
        ({"ModEv": "EXA", "PTO": 3, "use_fhmruvv": False}, "use_fhmruvv"),
        ({"ModEv": "EXA", "PTO": 3, "n3lo_ad_variation": (1, 0, 0, 0, 0, 0, 0)}, "n3lo_ad"),
    ],
)
def test_what_hoppet_cannot_do_asks_for_eko(nnpdf40, monkeypatch, changes, why):
    monkeypatch.setitem(sys.modules, "eko", None)
    with pytest.raises(InputError, match=rf"{why}.*pip install 'eko"):
        evolver(replace(nnpdf40, **changes), EXPORT_X)


@pytest.mark.parametrize(
    ("number", "changes", "message"),
    [
        (41_000_100, {"polarised": True}, "helicity distributions .* PTO: 3"),
        (40_000_100, {"polarised": True}, "helicity distributions .* QED: 2"),
        (40_000_100, {"ModEv": "TRN"}, "ModEv: TRN"),
        (40_000_100, {"mc": 1.8, "q0": 2.0}, "τ's mass, so .* eko_40000100.tar"),
        (40_000_100, {"alphaqed": 0.01}, "alphaqed more than 5%"),
        (824, {}, "QED and use_fhmruvv: false, so .* eko_824.tar"),
        (762, {}, "n3lo_ad_variation beyond"),
    ],
)
def test_what_neither_program_computes_is_refused(number, changes, message):
    with pytest.raises(InputError, match=message):
        evolver(replace(read_card(number), **changes), EXPORT_X)
