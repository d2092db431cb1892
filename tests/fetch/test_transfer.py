import pytest

from n3fit.errors import InputError
from n3fit.fetch import fetch
from tests.fetch.web import TABLE, theory

ARCHIVE = theory()


@pytest.fixture
def get(web):
    """A function that fetches theory 7, and returns its table."""
    web.files["/theory_7.tgz"] = ARCHIVE

    def get(**options):
        (folder,) = fetch(theories=[7], mirrors=[web.url], **options)
        return (folder / "fastkernel/A.pineappl.lz4").read_bytes()

    return get


@pytest.fixture
def cut_short(get, web, root):
    web.cuts = [70_000, 0, 0, 0]
    with pytest.raises(InputError, match="cut short after 70,000 bytes; fetch again to resume"):
        get()
    assert [path.name for path in (root / "theories").iterdir()] == [".fetch"]
    web.asked.clear()


def ranges(web):
    return [span for _, span in web.asked]


@pytest.mark.parametrize("validator", ["ETag", "Last-Modified"])
def test_a_download_goes_on_while_it_advances(validator, get, web):
    web.validator, web.cuts, seen = validator, [40_000] * 4, []
    assert get(progress=lambda *numbers: seen.append(numbers)) == TABLE
    assert ranges(web) == [None, "bytes=40000-", "bytes=80000-", "bytes=120000-", "bytes=160000-"]
    assert seen == sorted(seen)
    assert seen[-1] == (len(ARCHIVE), len(ARCHIVE))


def test_a_later_fetch_resumes(get, cut_short, web, root):
    assert get() == TABLE
    assert ranges(web) == ["bytes=70000-"]
    assert not list(root.rglob("*.part"))


def test_an_interrupted_fetch_resumes(get, web):
    def interrupt(done, total):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        get(progress=interrupt)
    assert get() == TABLE
    assert ranges(web) == [None, "bytes=65536-"]


def test_a_server_may_ignore_ranges(get, cut_short, web):
    web.honours = set()
    assert get() == TABLE
    assert len(web.asked) == 1


@pytest.mark.parametrize("honours", [{"Range", "If-Range"}, {"Range"}])
@pytest.mark.parametrize("table", [TABLE[::-1], b"shorter"], ids=["as long", "shorter"])
def test_a_changed_file_is_fetched_afresh(honours, table, get, cut_short, web):
    web.honours, web.files["/theory_7.tgz"] = honours, theory(table)
    assert get() == table


@pytest.mark.parametrize("tag", [None, 'W/"weak"'])
def test_a_file_without_a_version_is_not_resumed(tag, get, web):
    web.headers, web.cuts = {"ETag": tag}, [70_000]
    assert get() == TABLE
    assert ranges(web) == [None, None]


def test_an_encoded_label_does_not_upset_the_ranges(get, web):
    web.headers, web.cuts = {"Content-Encoding": "gzip"}, [70_000]
    assert get() == TABLE
    assert ranges(web) == [None, "bytes=70000-"]


def test_a_cut_is_noticed_without_a_length(get, web):
    web.headers, web.cuts = {"Content-Length": None}, [70_000]
    with pytest.raises(InputError, match="damaged or incomplete"):
        get()
    assert get() == TABLE


def test_a_silent_server_is_given_up(get, web):
    web.go.clear()
    with pytest.raises(InputError, match="cut short after 0 bytes"):
        get(timeout=0.03)


def test_a_web_page_is_not_downloaded(get, web):
    web.headers = {"Content-Type": "text/html; charset=utf-8"}
    with pytest.raises(InputError, match="web page instead of an archive"):
        get(progress=lambda *_: pytest.fail("it was read"))
