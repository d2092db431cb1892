import pytest

from n3fit.errors import InputError
from n3fit.fetch import fetch
from n3fit.fetch.servers import choose_servers
from tests.fetch.web import pdf_set, theory


def test_the_defaults_are_nnpdfs_and_lhapdfs_servers(monkeypatch):
    monkeypatch.delenv("NNPDF_PROFILE_PATH")
    servers = choose_servers()
    assert [(server.url, server.index) for server in servers["pdf"]] == [
        ("https://lhapdfsets.web.cern.ch/lhapdfsets/current/", None),
        ("https://data.nnpdf.science/fits/", "fitdata.json"),
        ("https://data.nnpdf.science/pdfs/", "pdfdata.json"),
    ]
    assert servers["theory"][-1].url == "https://nnpdf.nikhef.nl/nnpdf/theories/"
    assert servers["operator"][0].url == "https://nnpdf.web.cern.ch/nnpdf/ekos_box/"
    assert servers["scan"][0].url == "https://data.nnpdf.science/hyperscans/"


@pytest.mark.parametrize("index", [503, 404, b"<html>", b"[]", b'{"files": 3}'])
def test_servers_are_asked_from_the_last_until_one_delivers(index, web):
    web.files["/c/theorydata.json"] = index
    web.publish("b", "theorydata.json", {"theory_7.tgz": b"damaged"})
    web.publish("a", "theorydata.json", {"theory_70.tgz": b"", "theory_7.tar.gz": theory(b"a")})
    (folder,) = fetch(theories=[7])
    assert (folder / "fastkernel/A.pineappl.lz4").read_bytes() == b"a"
    assert [path for path, _ in web.asked] == [
        "/c/theorydata.json",
        "/b/theorydata.json",
        "/b/theory_7.tgz",
        "/a/theorydata.json",
        "/a/theory_7.tar.gz",
    ]


def test_of_two_copies_the_last_is_taken_as_by_nnpdf(web):
    for server in "ab":
        web.publish(server, "theorydata.json", {"theory_7.tgz": theory(server.encode())})
    (folder,) = fetch(theories=[7])
    assert (folder / "fastkernel/A.pineappl.lz4").read_bytes() == b"b"


def test_a_server_that_is_down_is_named_without_its_password(web):
    web.shutdown()
    web.server_close()
    with pytest.raises(InputError, match=f"{web.url}/: the connection failed") as error:
        fetch(theories=[7], mirrors=[web.url.replace("//", "//me:secret@")])
    assert "secret" not in str(error.value)


def test_an_index_cannot_steer_the_address(web):
    entries = ["../theory_7.tgz", "theory_7./../x.tgz", "theory_7.tgz?x", f"{web.url}/theory_7.tgz"]
    web.publish("a", "theorydata.json", dict.fromkeys(entries, theory(b"")))
    with pytest.raises(InputError, match="/a/: not in its index"):
        fetch(theories=[7])
    assert all(path.endswith("/theorydata.json") for path, _ in web.asked)


@pytest.mark.parametrize("name", ["../up", "a/b", "..", ".hidden", "a?b", "a#b", "a%2f", "a\n", ""])
def test_a_name_cannot_steer_the_address_or_the_folder(name, web, root):
    with pytest.raises(InputError, match="no name to download"):
        fetch(pdfs=[name])
    assert not web.asked
    assert not root.exists()


def test_a_misspelt_set_gets_a_suggestion(web):
    web.publish("pdfs", "pdfdata.json", {"CT18NNLO.tar.gz": pdf_set("CT18NNLO")})
    with pytest.raises(InputError, match=r"(?s)CT18NLO is on no server.*Did you mean 'CT18NNLO'"):
        fetch(pdfs=["CT18NLO"])


@pytest.mark.parametrize("url", ["file:///tmp", "nowhere", "{}/a?b", "{}/a#b"])
def test_a_bad_address_is_named(url, web, tmp_path):
    with pytest.raises(InputError, match=r"`mirrors=`: .* not a folder's address"):
        fetch(theories=[7], mirrors=[url.format(web.url)])
    (tmp_path / "profile.yaml").write_text(f"theory_urls: ['{url.format(web.url)}']")
    with pytest.raises(InputError, match=r"profile\.yaml: theory_urls"):
        choose_servers()
