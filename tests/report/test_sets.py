"""Reports that compare any fits and sets, on the data of a runcard or on none."""

import csv
import json
import re
from pathlib import Path

import numpy as np
import pytest
import yaml

import n3fit
from n3fit.cli.main import main
from n3fit.errors import InputError
from n3fit.report import Gap, Table, page, pdfs, report, summary
from n3fit.report.shown import ShownPdfs
from tests.toy import Q0, write_pdf_set
from tests.toy_sets import hessian_members, write_set


@pytest.fixture(scope="module")
def sets(world_card, tmp_path_factory):
    """Two Hessian sets. The second has twice the errors, and a gluon 3 × 5% higher."""
    folder, members = tmp_path_factory.mktemp("sets"), hessian_members("symmhessian")
    keys = {"ErrorType": "symmhessian", "MCharm": 1.3, "Reference": "arXiv:1234.5678"}
    return [
        n3fit.open_pdf(write_set(folder / "narrow", members, **keys)),
        n3fit.open_pdf(write_set(folder / "wide", 2 * members + [3, 0, 0, 0], **keys)),
    ]


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_the_summary_has_the_known_pull_and_ratio_of_errors(sets):
    shown = ShownPdfs(sets[0], sets[1:])
    (found,) = summary.agreements(shown)
    assert (found.largest, found.flavour) == (pytest.approx(3 / np.hypot(1, 2)), "g")
    # Of the four flavours that have an uncertainty, only the gluon has moved.
    assert (found.share, found.error_ratio) == pytest.approx((3 / 4, 2))
    assert "at 75% of the points" in summary.headline(shown)
    theories, *_ = summary.summary(shown)
    alphas, start = pytest.approx(0.118, abs=0.002), pytest.approx(1.3)
    assert theories.rows[1] == ["wide", "NNLO", alphas, 1.3, None, start, "arXiv:1234.5678"]


def test_a_page_has_the_sections_that_it_can_fill(sets, make_fit, world_card):
    def titles(*pdfs, runcard=None):
        first, *others = map(n3fit.open_pdf, pdfs)
        return list(page._sections(ShownPdfs(first, others, runcard)))

    fit, data = make_fit(count=1), ["χ² and φ", "Data and theory", "Kinematic coverage"]
    of_sets = ["Summary", "PDFs", "Luminosities", "Distances", "Sum rules"]
    assert titles(sets[0]) == [title for title in of_sets if title != "Distances"]
    assert titles(*sets) == of_sets
    assert set(titles(*sets, runcard=world_card)) == {*of_sets, *data}
    assert set(titles(sets[0], fit)) == {*of_sets, *data}
    assert set(titles(fit, sets[0], runcard=world_card)) == {*of_sets, *data, "Runcards"}
    absent = {
        "Summary",
        "Runcards",
        "Distances",
        "Effective parameters",
        "Parameters of the theory",
        "Spin",
    }
    assert set(titles(fit)) == set(page.SECTIONS) - absent


def test_two_sets_need_no_fit_and_no_folder(sets, monkeypatch):
    quick = {title: page.SECTIONS[title] for title in ("Summary", "Sum rules", "Timing")}
    monkeypatch.setattr(page, "SECTIONS", quick)
    path = sets[0].report(sets[1])
    assert path == Path("report_narrow_vs_wide/index.html").resolve()
    text = path.read_text()
    assert re.findall("<h2>(.*)</h2>", text) == ["Summary", "Sum rules"]
    assert not re.search(r'class="gap"|verdict\.csv|The fit', text)
    latex = (path.parent / "tables/agreement.tex").read_text()
    assert r"wide & 75\% & $1.34$ & g" in latex
    with (path.parent / "tables/agreement.csv").open(encoding="utf-8") as stream:
        assert float(list(csv.reader(stream))[1][2]) == pytest.approx(3 / 5**0.5)
    assert json.loads((path.parent / "report.json").read_text())["totals"] is None


@pytest.mark.usefixtures("no_plots")
def test_the_command_takes_a_runcard_and_changes_to_it(sets, make_fit, world_card, capsys):
    Path("card.yml").write_text(yaml.safe_dump(world_card))
    fit, change = make_fit(count=2), "datacuts.q2min=1.5"
    words = ["report", str(fit), str(sets[1].folder), "--set", change]
    assert main(words) == 1
    assert main([*words, "--card", "card.yml"]) == 0
    assert not (fit / "report").exists()
    totals = json.loads(Path("report_fit_vs_wide/report.json").read_text())["totals"]
    card = world_card | {"datacuts": {"t0pdfset": "toy", "q2min": 1.5}}
    expected = n3fit.predict(card, sets[1].folder).total
    assert totals[1]["points"] == expected.points > 102
    assert totals[1]["chi2"] == pytest.approx(expected.chi2_exp / expected.points)
    line = capsys.readouterr().out.splitlines()[-2]
    assert "of card.yml as changed" in line
    assert line.endswith(f"{totals[1]['chi2']:.3f} for wide.")


def test_a_runcard_that_cannot_be_used_is_refused_before_any_page(sets, world_card):
    with pytest.raises(InputError, match="1234567"):
        report(sets, runcard=world_card | {"theory": {"theoryid": 1234567}})
    with pytest.raises(InputError, match="at least one"):
        report([])
    assert not list(Path().iterdir())


def test_sets_are_compared_where_all_of_them_start(sets, world_card):
    write_pdf_set(Path("late"), members=1)
    member = Path("late/late_0000.dat")
    member.write_text(member.read_text().replace("1.3 1.65 3 ", "2 2.5 3 "))
    assert ShownPdfs(sets[0]).q0 == Q0
    shown = ShownPdfs(n3fit.open_pdf("./late"), sets, world_card)
    assert shown.q0 == pytest.approx(2)
    # It cannot go through tables that start at Q0, so the next set leads the section on χ².
    assert (list(shown.comparisons), shown.comparison.pdf) == ([1, 2], sets[0])
    assert "late is not compared with the data" in shown.comparison_gaps[0].text


def test_sets_without_uncertainties_have_no_pull():
    write_pdf_set(Path("one"), members=1)
    shown = ShownPdfs(n3fit.open_pdf("./one"), ["./one"])
    assert summary.headline(shown) == "one has one member.\none (2) has one member."
    assert [type(item) for item in pdfs.distances(shown)] == [str, Gap]


def test_a_hessian_set_has_no_distance_of_means_from_replicas(sets, make_fit):
    *_, table = pdfs.distances(ShownPdfs(sets[0], [make_fit(count=4)]))
    assert isinstance(table, Table)
    assert [row[:2] for row in table.rows] == [["fit", "Pull"]]
