"""What a new set keeps of the old one, which set a constraint belongs to, and what is replaced."""

import json
import logging
import re
from pathlib import Path

import numpy as np
import pytest

from n3fit import open_pdf, progress
from n3fit.constrain import Measurement, apply, combination, convert, profile
from n3fit.errors import InputError
from n3fit.files import check_record
from n3fit.pdf.lhagrid import MemberFile, info_path, member_path, read_header, read_info
from tests.pdf.layouts import alphas, table, write_set, x_nodes

pytestmark = pytest.mark.usefixtures("no_pages")

SCALES = [1.5, 3, 10, 30, 100]


def profiled(folder, error=0.1):
    pdf = open_pdf(folder)
    gluons = [[pdf.member(n).xfxQ(21, 0.01, 10)] for n in range(pdf.total)]
    np.save("gluons.npy", gluons)
    Path("gluon.csv").write_text(f"value,stat\n{1.02 * gluons[0][0]},{error}\n")
    return profile(pdf, Measurement("gluon.csv", predictions="gluons.npy"), tolerance=2).folder


@pytest.fixture
def varied():
    """A set at 90% with α_s only in its members, and with the last on thresholds of its own."""

    def own(member):
        keys = {"MemDesc": f"No. {member}", **table(SCALES, {5: 0.116, 6: 0.12}.get(member, 0.118))}
        heavier = {"MBottom": 5, "subgrids": [[1.3, 3, 5], [5, 9, 300]]}
        return keys | heavier if member == 7 else keys

    info = {"ErrorType": "hessian+as+$mb", "ErrorConfLevel": 90, "AlphaS_Qs": None}
    return write_set(Path("old"), 8, info | {"AlphaS_Vals": None, "Reference": "2109.02650"}, own)


def test_profiling_keeps_own_keys_and_moves_the_variations_with_the_centre(varied):
    old, new = open_pdf(varied), open_pdf(profiled(varied))
    assert (new.info["ErrorType"], new.info["Reference"]) == ("hessian+as+$mb", "2109.02650")
    for n in range(8):
        before, after = (read_header(pdf.member(n).path) for pdf in (old, new))
        assert all(after[key] == before[key] for key in before.keys() - {"PdfType"})
    before, after = (pdf.xf("g", 0.1, 300) for pdf in (old, new))
    assert after.central != pytest.approx(before.central, rel=1e-3)
    np.testing.assert_allclose(after.varied - after.central, before.varied - before.central, 1e-5)
    assert MemberFile.read(new.member(7).path).subgrids[1].q == (5, 9, 300)


def test_blocks_and_cores_change_no_file_and_progress_is_logged(varied, monkeypatch, caplog):
    whole = open_pdf(convert(varied, "whole", replicas=20).folder)
    size = len(MemberFile.read(whole.member(0).path).values)
    monkeypatch.setattr(combination, "OLD_NUMBERS", 2 * size)
    monkeypatch.setattr(combination, "NEW_NUMBERS", 9 * size)
    monkeypatch.setattr("n3fit.cluster.forking.available_cores", lambda limit: 2)
    monkeypatch.setattr(progress, "FIRST_WAIT", 0)
    with caplog.at_level(logging.INFO, "n3fit"):
        parts = open_pdf(convert(varied, "parts", replicas=20).folder)
    assert re.search(r"Wrote \d+ of 24 members of parts\.", caplog.text)
    for n in range(24):
        first, second = (MemberFile.read(pdf.member(n).path).values for pdf in (whole, parts))
        np.testing.assert_allclose(second, first, rtol=2e-8, atol=1e-15)


@pytest.mark.parametrize("gluon", [21, 0])
def test_chosen_replicas_keep_their_values_and_get_a_checksum(gluon):
    old = open_pdf(write_set(Path("old"), 9, {"ErrorType": "replicas"}, ids=(-1, 1, 2, gluon)))
    new = open_pdf(convert(old, compress=5).folder)
    known = [MemberFile.read(path).values for path in old.paths]
    for path in new.paths:
        assert any(np.array_equal(MemberFile.read(path).values, values) for values in known)
        assert "\n-1 1 2 21\n" in path.read_text()
        assert "N3fitChecksum" in read_header(path)


def test_a_constraint_has_the_checksum_of_any_record(varied):
    record = json.loads((profiled(varied) / "constraint.json").read_text())
    del record["description"]
    assert "checksum" in record
    check_record(record)


def test_one_pass_gives_the_fingerprints_of_the_members(monkeypatch):
    monkeypatch.setattr("n3fit.cluster.forking.available_cores", lambda limit: 2)
    pdf = open_pdf(write_set(Path("many"), 11))
    (gluons,) = pdf.tabulate(lambda member: np.array([member.xfxQ(21, 0.1, 10)]))
    assert gluons.ravel().tolist() == [member.xfxQ(21, 0.1, 10) for member in pdf.members()]
    assert pdf._fingerprints == {n: pdf.member(n).fingerprint() for n in range(11)}


def test_a_faulty_table_of_the_coupling_is_copied_as_it_is():
    def own(member):
        keys = table(SCALES, 0.118 + 0.001 * member)
        return keys | {"AlphaS_Vals": keys["AlphaS_Vals"][1:]} if member == 4 else keys

    old = write_set(Path("old"), 5, {"ErrorType": "hessian+as"}, own)
    new = open_pdf(convert(old, replicas=5).folder)
    assert read_header(new.member(7).path)["AlphaS_Vals"] == pytest.approx(own(4)["AlphaS_Vals"])
    assert np.isfinite(new.member(2).alphasQ(10))


def test_replicas_keep_the_variations_share_of_the_uncertainty(varied):
    new = open_pdf(convert(varied, replicas=9).folder)
    assert (new.info["ErrorType"], new.total) == ("replicas+as+$mb", 13)
    before, after = (pdf.xf("g", 0.1, 300) for pdf in (open_pdf(varied), new))
    shifts = (before.varied - before.central) / 1.6448536
    np.testing.assert_allclose(after.varied - after.central, shifts, 1e-5)
    found = [new.member(n).alphasQ(10) for n in (3, 11)]
    step = (alphas(10, 0.12) - alphas(10)) / 1.6448536
    assert found == pytest.approx([alphas(10), alphas(10) + step])
    assert "MemDesc" not in read_header(new.member(3).path)


def test_members_on_nodes_of_their_own_are_combined_and_a_gluon_0_becomes_21():
    old = write_set(Path("old"), own=lambda member: {"x": x_nodes(30 + member)}, ids=(2, 1, 0))
    new = profiled(old, error=1e5)
    before, after = (open_pdf(each).xf("g", [1e-4, 0.05], 20).members for each in (old, new))
    np.testing.assert_allclose(after, before, 1e-7)
    assert read_info(new)["Flavors"] == [2, 1, 21]
    assert "\n2 1 21\n" in member_path(new, 1).read_text()


def replace_in(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def swap_eigenvectors(folder):
    first, second = member_path(folder, 1), member_path(folder, 3)
    texts = first.read_text(), second.read_text()
    first.write_text(texts[1])
    second.write_text(texts[0])


@pytest.mark.parametrize(
    "change",
    [
        swap_eigenvectors,
        lambda folder: replace_in(info_path(folder), "Level: 90", "Level: 68"),
        lambda folder: replace_in(info_path(folder), "hessian", "symmhessian"),
        lambda folder: replace_in(info_path(folder), "SetIndex", "ForcePositive"),
        lambda folder: replace_in(member_path(folder, 2), "Qs: [1.5", "Qs: [1.4"),
    ],
)
def test_a_constraint_is_refused_for_a_set_that_differs_in_what_matters(varied, change):
    constraint = profiled(varied) / "constraint.json"
    change(varied)
    with pytest.raises(InputError, match="belongs to old"):
        apply(varied, constraint)


def test_a_constraint_is_applied_whatever_the_comments_but_not_if_it_is_damaged(varied):
    first = profiled(varied)
    replace_in(info_path(varied), "A toy", "Another")
    replace_in(info_path(varied), "MCharm: 1.3", "MCharm: 1.30 # GeV")
    replace_in(member_path(varied, 0), "e-0", "E-0")
    replace_in(member_path(varied, 0), "Format", "# A remark\nFormat")
    again = apply(varied, first / "constraint.json").folder
    assert member_path(again, 2).read_text() == member_path(first, 2).read_text()
    content = json.loads((first / "constraint.json").read_text())
    content["values"][0] += 1e-3
    Path("changed.json").write_text(json.dumps(content))
    with pytest.raises(InputError, match=r"changed\.json is damaged"):
        apply(varied, "changed.json", "other")


def test_force_replaces_a_set_of_ours_but_no_file_of_the_users(varied):
    folder = convert(varied, "new", replicas=9).folder
    mine = [folder / name for name in ("notes.txt", "other_0001.dat", "plots/mine.svg")]
    for path in mine:
        path.parent.mkdir(exist_ok=True)
        path.write_text("mine")
    replace_in(Path("new/new.info"), "MCharm: 1.3", "MCharm: 1.8")
    assert len(open_pdf(convert(varied, "new", replicas=6, force=True).folder)) == 6
    assert [path.read_text() for path in mine] == ["mine"] * 3
    assert len(list(folder.glob("new_*.dat"))) == read_info(folder)["NumMembers"]
