import tarfile

import numpy as np
import pytest

from n3fit import open_pdf
from n3fit.cli.main import main
from n3fit.constrain import conversion, convert
from n3fit.constrain.parent_set import HAS_DATA, ParentSet
from n3fit.errors import InputError
from n3fit.pdf.uncertainty import ErrorRule, ErrorType
from tests.pdf.test_against_lhapdf import ask_lhapdf, assert_agreement
from tests.toy_sets import coordinates, hessian_members, write_measurement, write_set

pytestmark = pytest.mark.usefixtures("no_pages")


def test_real_lhapdf_reads_every_kind_and_finds_the_same_band(ninety, lhapdf_python):
    convert(ninety[0], "drawn", replicas=60)
    convert("drawn", "symmetric", hessian=4)
    convert("drawn", "fewer", compress=10)
    for old, new in (("drawn", "weighted"), ("symmetric", "narrow"), (ninety[0], "lopsided")):
        pdf = ParentSet(old)
        up = pdf.samples[:, 0, 36, 8]
        up = np.append(up.mean(), up) if pdf.is_replicas else up
        words = write_measurement(np.outer(up / up.mean() - 1, [8, 8, 0, 0]) ** [1, 2, 1, 1])
        command = "reweight" if pdf.is_replicas else "profile"
        assert main([command, str(old), *words, "--tolerance", "1.645", "-o", new]) == 0
    names = ["drawn", "symmetric", "fewer", "weighted", "narrow", "lopsided"]
    for name, expected in ask_lhapdf(lhapdf_python, dict.fromkeys(names, (7.0,))).items():
        assert_agreement(name, [7.0], expected)


def test_ct18_keeps_its_errors_through_5000_replicas(shared):
    """benchmarks/conversion.py writes the files; here the same matrices act in memory."""
    with tarfile.open(shared / "pdfs" / "CT18NNLO.tar.xz") as archive:
        archive.extractall(filter="data")
    ct18 = ParentSet("CT18NNLO")
    drawn = np.tensordot(conversion.to_replicas(ct18.rule, 5000, 1)[1:], ct18.samples[:, :1], 1)
    back = np.tensordot(conversion.to_hessian(ErrorRule(5000), drawn, 29), drawn, 1)
    old, new = (each[:, 0, HAS_DATA, 2:11] for each in (ct18.samples, back))
    expected = np.linalg.norm(old[1::2] - old[2::2], axis=0) / 2 / 1.645
    np.testing.assert_allclose(np.linalg.norm(new[1:] - new[0], axis=0), expected, rtol=1e-3)


def test_a_round_trip_keeps_the_covariance_and_truncation_reports_its_loss(ninety):
    assert convert(ninety[0], "drawn", replicas=40).losses.errors[1] < 1e-4
    whole, part = (convert("drawn", f"back{count}", hessian=count) for count in (4, 2))
    np.testing.assert_allclose(coordinates(whole.folder)[1], np.eye(4), atol=1e-5)
    assert whole.losses.errors[1] < 1e-4
    lost = 1 - np.sqrt(coordinates(part.folder)[1].diagonal())
    assert part.losses.errors[1] == pytest.approx(lost.max(), abs=0.02)
    assert "uncertainties" in part.headline


def test_compression_beats_chance(replicas):
    mean, covariance = coordinates(convert(replicas[0], compress=20).folder)
    # Twenty at random would miss the mean by 0.22, and a variance by 0.32.
    np.testing.assert_allclose(mean, 0, atol=0.08)
    np.testing.assert_allclose(covariance, np.eye(4), atol=0.15)


def test_a_members_own_coupling_is_combined_like_its_grid():
    folder = write_set("old", hessian_members("symmhessian"), ErrorType="symmhessian")
    for n, path in enumerate(sorted(folder.glob("*.dat"))):
        path.write_text(f"AlphaS_MZ: {0.118 + 0.001 * (n == 1)}\n{path.read_text()}")
    paths = open_pdf(convert(folder, replicas=10).folder).paths
    values = [float(path.read_text().partition("AlphaS_MZ:")[2].split()[0]) for path in paths]
    assert (np.mean(values), np.std(values, ddof=1)) == pytest.approx((0.118, 0.001))


def test_the_wrong_kind_of_set_or_a_part_of_one_is_refused(replicas, ninety):
    with pytest.raises(InputError, match="holds replicas"):
        convert(replicas[0], replicas=10)
    with pytest.raises(InputError, match="is a Hessian set"):
        convert(ninety[0], compress=5)
    with pytest.raises(InputError, match="from 5 to 399"):
        convert(replicas[0], compress=400)
    with pytest.raises(InputError, match="96 of its 101 members are missing"):
        convert(write_set("part", np.zeros((5, 4)), NumMembers=101), hessian=3)


def test_the_expansion_passes_through_every_member():
    values = np.random.default_rng(0).normal(size=(9, 3))
    lopsided = ErrorRule(9, ErrorType.HESSIAN, 2.0).expansion(values)
    np.testing.assert_allclose(lopsided(hessian_members("hessian", 2.0)), values)
    np.testing.assert_allclose(ErrorRule(9).expansion(values)(8**0.5 * np.eye(9)), values)
