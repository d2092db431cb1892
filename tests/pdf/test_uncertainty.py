import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from n3fit.analysis.fit import open_pdf
from n3fit.errors import InputError
from n3fit.flavours import PARTON_IDS
from n3fit.pdf.member import find_member
from n3fit.pdf.uncertainty import ErrorRule, ErrorType
from tests.toy import Q0, toy_partons, write_pdf_set

X = np.array([1e-3, 0.1, 0.4])
samples = arrays(float, (7, 3), elements=st.floats(-100, 100, width=32))


def ensemble(errors, size, sigmas=1.0):
    return ErrorRule(size, errors, sigmas)


@pytest.fixture
def make(tmp_path):
    def write(members, **info):
        write_pdf_set(tmp_path / "set", members, **info)
        return tmp_path / "set"

    return write


@given(samples)
def test_replicas_give_the_sample_mean_and_covariance(values):
    replicas = ensemble(ErrorType.REPLICAS, 7)
    band, rows = replicas.band(values), replicas.deviations(values)
    np.testing.assert_allclose(band.central, values.mean(axis=0))
    np.testing.assert_allclose(band.sigma, values.std(axis=0, ddof=1), atol=1e-9)
    np.testing.assert_allclose(rows.T @ rows, np.cov(values.T), atol=1e-9)


@given(samples)
def test_both_hessian_kinds_agree_on_a_linear_function(values):
    centre, shifts = values[0], values[1:]
    pairs = np.stack([centre + shifts, centre - shifts], axis=1).reshape(-1, 3)
    symmetric = ensemble(ErrorType.SYMMETRIC_HESSIAN, 7, 2).band(
        np.vstack([centre, centre + shifts])
    )
    asymmetric = ensemble(ErrorType.HESSIAN, 13, 2).band(np.vstack([centre, pairs]))
    np.testing.assert_allclose(symmetric, asymmetric, atol=1e-9)
    np.testing.assert_allclose(symmetric.sigma, np.linalg.norm(shifts, axis=0) / 2, atol=1e-9)


def test_asymmetric_errors_take_the_larger_shift_on_each_side():
    # Both members of the second pair lie above, so it adds 4 upwards and nothing downwards.
    band = ensemble(ErrorType.HESSIAN, 5).band(np.array([10.0, 13, 8, 11, 14]))
    assert band == (10, 8, 15)


def test_a_replica_set_leaves_out_member_0(make):
    expected = [toy_partons(X, member) for member in range(1, 7)]
    np.testing.assert_allclose(open_pdf(make(7)).partons(X, Q0), expected, rtol=2e-3)


def scaled(*factors):
    return lambda x, member: factors[member] * toy_partons(x)


def test_variations_add_in_quadrature_and_all_is_rescaled_to_68_per_cent(make):
    factors = scaled(1, 1.2, 0.9, 1.4, 0.8, 0.8)
    pdf = open_pdf(make(6, partons=factors, ErrorType="hessian+as+$mc", ErrorConfLevel=90))
    assert (pdf.rule.errors, len(pdf)) == (ErrorType.HESSIAN, 3)
    gluon = pdf.xf("g", 0.1, Q0)
    found = (np.array([gluon.low, gluon.high]) / gluon.central - 1) * 1.644854
    assert found == pytest.approx([-0.3, (0.2**2 + 0.4**2 + 0.2**2) ** 0.5])


def test_a_few_replicas_have_a_band_if_member_0_is_their_mean(make):
    gluon = open_pdf(make(4, partons=scaled(1, 0.9, 1, 1.1))).xf("g", 0.1, Q0)
    assert gluon.error / gluon.central == pytest.approx(0.1)


@pytest.mark.parametrize(("members", "claimed"), [(3, 3), (3, 101)])
def test_a_part_of_a_set_has_no_band_and_says_so(make, members, claimed):
    found = open_pdf(make(members, NumMembers=claimed))
    assert "no band" in found.caveat
    np.testing.assert_allclose(found.partons(X, Q0), [toy_partons(X, 0)], rtol=2e-3)


@pytest.mark.parametrize(
    "info",
    [
        {"ErrorType": "custom"},
        {"ErrorType": "replicas+mc*mb"},
        {"ErrorType": "hessian"},
        {"ErrorConfLevel": 100, "ErrorType": "symmhessian"},
    ],
)
def test_errors_that_cannot_be_understood_leave_member_0_and_name_the_key(make, info):
    pdf = open_pdf(make(2, **info))
    assert next(iter(info)) in pdf.caveat
    assert np.isnan(pdf.xf("g", 0.1, Q0).error)


def test_a_set_needs_its_number_of_members(make):
    with pytest.raises(InputError, match=r"set\.info: NumMembers"):
        open_pdf(make(2, NumMembers="REPLACE_NREP"))


def test_a_damaged_member_is_named(make, capfd):
    path = make(7) / "set_0004.dat"
    path.write_text(path.read_text().replace("1.3 1.65", "1.3 oops"))
    with pytest.raises(InputError, match=r"set_0004\.dat.*damaged"):
        open_pdf(path.parent).partons(X, Q0)
    assert capfd.readouterr().err == ""


def test_values_at_once_equal_values_one_by_one(make):
    member = find_member(make(1, ForcePositive=2))
    x = np.array([1e-11, 1e-9, 0.03, 0.97, 1.0])
    expected = [[member.xfxQ(pid, one, 7.0) for pid in PARTON_IDS] for one in x]
    np.testing.assert_allclose(member.partons(x, 7.0), expected, rtol=1e-13)
