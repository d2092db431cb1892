import logging
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import yaml

from n3fit import resources
from n3fit.errors import InputError
from n3fit.fetch import fetch
from n3fit.fetch.needs import needed_by
from n3fit.runcard import Runcard
from tests.fetch.web import TABLE, link, pdf_set, tar, theory
from tests.toy import THEORY_CARD, THEORY_ID

OPERATOR = tar(("./metadata.yaml", b"{}"), ("./operators/1.npz.lz4", b"numbers"), mode="w")


def card(**keys):
    least = {"dataset_inputs": [{"dataset": "A_B"}], "theory": {"theoryid": THEORY_ID}}
    return Runcard.model_validate(least | keys)


def publish_theory(web, **keys):
    content = yaml.safe_dump(THEORY_CARD | keys).encode()
    archive = theory(b"", ("top/theory.yaml", content))
    web.publish("a", "theorydata.json", {f"theory_{THEORY_ID}.tgz": archive})


def test_what_is_fetched_is_found_and_not_fetched_again(web, root):
    web.publish("a", "theorydata.json", {"theory_7.tgz": theory()})
    web.publish("ekos", "ekodata.json", {"eko_7.tar": OPERATOR})
    web.files["/lhapdf/as_0.118.tar.gz"] = pdf_set("as_0.118")
    expected = [root / "theories/theory_7", root / "ekos/eko_7.tar", root / "pdfs/as_0.118"]
    assert fetch(theories=[7, 7], operators=[7], pdfs=["as_0.118"]) == expected
    found = resources.find_theory(7), resources.find_operator(7), resources.find_pdf("as_0.118")
    assert list(found) == expected
    assert expected[1].read_bytes() == OPERATOR
    web.asked.clear()
    assert fetch(theories=[7], operators=[7], pdfs=["as_0.118"], into="elsewhere") == expected
    assert not web.asked


def test_a_fits_set_is_taken_from_postfit(web, root):
    archive = tar(
        ("fit/postfit/fit/fit.info", b"info"),
        link("fit/postfit/fit/fit_0001.dat", "../replica_1/fit.dat"),
        link("fit/postfit/replica_1", "../nnfit/replica_3"),
        ("fit/nnfit/replica_3/fit.dat", b"third"),
    )
    web.publish("fits", "fitdata.json", {"fit.tar.gz": archive})
    fetch(pdfs=["fit"])
    contents = {path.name: path.read_bytes() for path in (root / "pdfs/fit").iterdir()}
    assert contents == {"fit.info": b"info", "fit_0001.dat": b"third"}


def test_failures_are_listed_together_after_the_rest_is_installed(web, root):
    (root / "pdfs/mine").mkdir(parents=True)
    web.files |= {f"/lhapdf/{name}.tar.gz": pdf_set("good") for name in ("good", "mine", "other")}
    with pytest.raises(InputError, match=r"(?s)2 problems.*mine is in the way.*other\.info"):
        fetch(pdfs=["mine", "other", "good"])
    assert sorted(path.name for path in (root / "pdfs").iterdir()) == [".fetch", "good", "mine"]
    assert not list((root / "pdfs/mine").iterdir())


def test_two_fetches_at_once_download_once(web, root, caplog):
    caplog.set_level(logging.INFO, "n3fit")
    web.files["/theory_7.tgz"] = theory()
    web.go.clear()
    with ThreadPoolExecutor(2) as pool:
        jobs = [pool.submit(fetch, theories=[7], mirrors=[web.url]) for _ in range(2)]
        deadline = time.monotonic() + 5
        while "Waiting for another fetch" not in caplog.text:
            assert time.monotonic() < deadline
            time.sleep(0.005)
        web.go.set()
    assert [job.result() for job in jobs] == [[root / "theories/theory_7"]] * 2
    assert (root / "theories/theory_7/fastkernel/A.pineappl.lz4").read_bytes() == TABLE
    assert len(web.asked) == 1


def test_what_a_card_needs(tmp_path):
    def needs(**keys):
        return [(resource.kind, resource.key) for resource in needed_by(card(**keys), [])]

    closure = {"fakedata": True, "fakepdf": "truth", "faketheoryid": 3}
    specs = [{"theoryid": 4, "pdf": "low"}, {"pdf": "high"}]
    cuts = {"t0pdfset": "t0", "use_cuts": "fromsimilarpredictions", "cuts_intersection_spec": specs}
    full = needs(
        theory={"theoryid": 1, "t0theoryid": 2},
        datacuts=cuts,
        closuretest=closure,
        theorycovmatconfig={"point_prescriptions": ["7 point"], "pdf": "varied"},
    )
    assert {key for _, key in full} == {1, 2, 3, 4, "t0", "truth", "varied", "low", "high"}
    (tmp_path / "earlier").mkdir()
    (tmp_path / "earlier/filter.yml").touch()
    plain = needs(datacuts={"t0pdfset": "earlier"}, closuretest=closure | {"fakedata": False})
    assert plain == [("theory", THEORY_ID), ("fit", str(tmp_path / "earlier"))]


def test_what_polarised_n3lo_and_qed_cards_need(web):
    def needs(**keys):
        return {(resource.kind, resource.key) for resource in needed_by(card(**keys), [])}

    config = {"point_prescriptions": ["dis ihou"]}
    found = needs(theory={"theoryid": 1000}, theorycovmatconfig=config)
    assert found == {("theory", 1000), ("theory", 1023), ("theory", 1024), ("operator", 1000)}
    found = needs(theory={"theoryid": 40_000_100}, fiatlux={"luxset": "before"})
    assert found == {("theory", 40_000_100), ("pdf", "before")}
    # HOPPET evolves this theory, but not helicity distributions at its order.
    keys = {"theory": {"theoryid": 41_000_000}, "datacuts": {"unpolarized_bc": "bound"}}
    found = needs(fitting={"fitbasis": "POLARIZED_EVOL_CMP"}, **keys)
    assert found == {("theory", 41_000_000), ("operator", 41_000_000), ("pdf", "bound")}


def test_nnpdfs_varied_theories_are_fetched_or_reported(web):
    config = {"point_prescriptions": ["7 point"], "pdf": "n3fit_dis_t0"}
    official = card(theory={"theoryid": 40_000_000}, theorycovmatconfig=config)
    archives = {f"theory_{n}.tgz": theory(b"") for n in (40_000_000, *range(704, 712))}
    web.publish("c", "theorydata.json", archives)
    web.publish("ekos", "ekodata.json", {})
    with pytest.raises(InputError, match=r"^Theory 712 is on no server"):
        fetch(official)
    web.publish("c", "theorydata.json", {"theory_712.tgz": theory(b"")})
    fetch(official)
    assert resources.installed_theories() >= {704, 705, 707, 708, 709, 711, 712}


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"theorycovmatconfig": {"user_covmat_path": "s.csv"}}, "there is no file s.csv"),
        ({"load": "start.weights.h5"}, "load: there is no file"),
        ({"theorycovmatconfig": {"point_prescriptions": ["3 point"]}}, "with XIF = 2"),
    ],
)
def test_what_cannot_be_named_or_fetched_is_a_failure(keys, message, web, monkeypatch):
    monkeypatch.setattr("n3fit.theory.variations._same_but_for_scales", lambda number: [number])
    publish_theory(web)
    with pytest.raises(InputError, match=message):
        fetch(card(**keys))
    assert resources.find_theory(THEORY_ID)


def test_a_cards_scan_and_fit_are_fetched(web):
    publish_theory(web)
    scan = tar(("best/nnfit/replica_1/tries.json", b"[]"))
    web.publish("scans", "hyperscandata.json", {"best.tar.gz": scan})
    web.publish("fits", "fitdata.json", {"old.tar.gz": tar(("old/nnfit/replica_1/w.h5", b"w"))})
    fetch(card(trial_specs={"hyperscan": "best"}, load_weights_from_fit="old"))
    assert (resources.find_scan("best") / "nnfit/replica_1/tries.json").read_bytes() == b"[]"
    assert (resources.find_fit("old") / "nnfit/replica_1/w.h5").is_file()


@pytest.mark.parametrize(
    ("keys", "wanted"),
    [
        ({}, False), ({"ModEv": "TRN"}, True), ({"kbThr": 2}, True), ({"ModEv": "EXP"}, False),
        ({"PTO": 3}, False), ({"PTO": 3, "use_fhmruvv": False}, True),
    ],
)  # fmt: skip
def test_a_card_gets_an_operator_only_if_export_would_use_it(keys, wanted, web, root):
    publish_theory(web, **keys)
    web.publish("ekos", "ekodata.json", {f"eko_{THEORY_ID}.tar": OPERATOR})
    fetch(card())
    assert (root / f"ekos/eko_{THEORY_ID}.tar").exists() == wanted


def test_an_absent_operator_is_a_note_unless_it_is_named(web, caplog):
    caplog.set_level(logging.INFO, "n3fit")
    publish_theory(web, ModEv="TRN")
    web.publish("ekos", "ekodata.json", {})
    assert len(fetch(card())) == 1
    assert "so export computes it" in caplog.text
    with pytest.raises(InputError, match=f"operator of theory {THEORY_ID} is on no server"):
        fetch(card(), operators=[THEORY_ID])
    web.files["/ekos/ekodata.json"] = 503
    with pytest.raises(InputError, match="HTTP status 503"):
        fetch(card())


def test_a_runcard_may_be_a_path(web, root, tmp_path):
    publish_theory(web)
    path = tmp_path / "card.yml"
    path.write_text(
        yaml.safe_dump({"dataset_inputs": [{"dataset": "A_B"}], "theory": {"theoryid": THEORY_ID}})
    )
    assert fetch(path) == fetch("card.yml") == [root / f"theories/theory_{THEORY_ID}"]
