"""Whole reports: one of a fit with hostile names and a damaged replica, and some of poor fits."""

import csv
import html
import json
import os
import re
import shutil
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import pytest

from n3fit.report import report
from n3fit.report.page import SECTIONS
from tests.report.fits import write_fit
from tests.toy import write_pdf_set

SCRIPT = "<script>document.title='hit'</script><img src=x onerror=document.title='hit'>"
#: A dataset is named after its folder, so there is no slash.
DATASET = r"=cmd()<script>$\bad{$_F2"
PDF_SET = r"=cmd()<script>$\bad{$"


@pytest.fixture(scope="module")
def page(world_card, tmp_path_factory):
    folder, data = tmp_path_factory.mktemp("fits"), Path(os.environ["N3FIT_PATH"], "commondata")
    shutil.copytree(data / "TOYDIS_NC", data / DATASET.removesuffix("_F2"))
    datasets = [{"dataset": DATASET}, *world_card["dataset_inputs"][1:]]
    fit = write_fit(
        folder / "fit", world_card | {"description": SCRIPT, "dataset_inputs": datasets}
    )
    (fit / "nnfit" / "replica_3" / "fit.exportgrid").write_text("xgrid: [1e-9,")
    (fit / "nnfit" / "replica_4" / "chi2exps.log").write_text("{")
    write_pdf_set(folder / PDF_SET, ErrorType="hessian")
    return report(fit, [folder / PDF_SET, write_fit(folder / "other", world_card, count=4)])


def gaps(page):
    return [html.unescape(t) for t in re.findall(r'class="gap">(.*?)</p>', page.read_text(), re.S)]


def rows(path):
    with path.open(newline="", encoding="utf-8") as stream:
        return list(csv.reader(stream))


def test_only_what_cannot_be_had_is_left_out(page):
    luminosity, curve, damage = gaps(page)
    assert "covers Q from 1.3 to 100 GeV" in luminosity
    assert "replicas 4." in curve
    assert damage.startswith("Replica 3 is damaged and left out: fit.exportgrid")
    assert [row[0] for row in rows(page.parent / "tables/replicas.csv")[1:]] == list("12456")


def test_every_file_is_linked_and_has_a_plain_name(page):
    files = {path.relative_to(page.parent).as_posix() for path in page.parent.glob("*/*")}
    assert files == set(re.findall(r'href="((?:figures|tables)/[^"]*)"', page.read_text()))
    assert all(re.fullmatch(r"\w+/[A-Za-z][\w-]*\.(svg|csv|tex)", name) for name in files)


def test_names_stay_text_in_tables_and_plots(page):
    cells = [cell for path in page.parent.glob("*/*.csv") for row in rows(path) for cell in row]
    assert {f"'{DATASET}", f"'{PDF_SET}"} <= set(cells)
    assert not any(cell.startswith("=") for cell in cells)
    for path in page.parent.glob("figures/*"):
        assert not any("script" in node.tag for node in ElementTree.parse(path).iter())


def test_in_a_browser(page, tmp_path):
    browser = shutil.which("chromium") or shutil.which("chromium-browser")
    if browser is None:
        pytest.skip("needs chromium on PATH")
    # The page lies alone, so it can lean on no other file. A second one frames and inspects it.
    shutil.copy(page, tmp_path)
    (tmp_path / "probe.html").write_text("""<pre></pre>
        <iframe width=1100 src="index.html" onload="
        const page = this.contentDocument, all = query => [...page.querySelectorAll(query)];
        document.querySelector('pre').textContent = JSON.stringify({
          title: page.title, scripts: page.scripts.length, text: page.body.textContent,
          description: page.getElementById('description').textContent,
          headings: all('h2').map(h => h.textContent),
          drawn: all('img').map(image => image.naturalWidth > 0),
          sources: all('[src], link').map(node => (node.src || node.href).slice(0, 5)),
          anchors: all('nav a').map(link => page.querySelector(link.hash) !== null),
          fits: page.documentElement.scrollWidth <= 1100,
        })"></iframe>""")
    flags = [
        "--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync",
        "--disable-background-networking", "--disable-component-update", "--dump-dom",
        "--allow-file-access-from-files", f"--user-data-dir={tmp_path / 'profile'}",
        *(["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []),
    ]  # fmt: skip
    command = [browser, *flags, (tmp_path / "probe.html").as_uri()]
    dom = subprocess.run(command, capture_output=True, text=True, timeout=120, check=True).stdout
    seen = json.loads(html.unescape(re.search("<pre>(.*?)</pre>", dom, re.S)[1]))
    assert (seen["title"], seen["scripts"], seen["description"]) == ("fit: fit report", 0, SCRIPT)
    assert DATASET in seen["text"]
    only_for_some = "Effective parameters", "Parameters of the theory", "Spin"
    titles = [title for title in SECTIONS if title not in only_for_some]
    assert seen["headings"] == titles
    assert seen["drawn"] == [True] * len(list(page.parent.glob("figures/*")))
    assert set(seen["sources"]) == {"data:"}
    assert seen["anchors"] == [True] * len(titles)
    assert seen["fits"]


def test_one_replica_without_its_theory_gives_what_it_can(make_fit):
    page = report(make_fit(card={"theory": {"theoryid": 1234567}}, count=1))
    figures = {path.stem for path in page.parent.glob("figures/*")}
    assert {"pdfs_q0", "training_curves", "arc_lengths"} <= figures
    assert "pdfs_100gev" not in figures
    assert all("1234567" in gap for gap in gaps(page))
    assert "Not checked: total χ², datasets" in page.read_text()


def test_a_fit_in_which_nothing_passes_is_diagnosed(make_fit):
    diverged = {
        "pos_state": lambda n: "POS_VETO",
        "chi2": lambda n: None,
        "arc_lengths": lambda n: [None] * 5,
        "reason": lambda n: "the loss is not finite",
    }
    text = report(make_fit(count=2, **diverged)).read_text()
    assert "Fails: selection." in text
    assert "the loss is not finite" in text
    assert "training_curves.svg" in text
