import logging
import resource
import shutil
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from n3fit.cache import MemoryCache, cache_key, cache_usage, cached, is_cached, keys, packing
from n3fit.runcard import parse_runcard
from tests.toy import problem_of, toy_partons, write_pdf_set

#: The first is large enough for a file of its own.
PARTS = np.random.default_rng(1).normal(size=(400, 400)), np.arange(900), "text", 0.1


@dataclass(frozen=True)
class Box:
    name: str
    parts: tuple


@given(arrays.arrays(arrays.scalar_dtypes(), arrays.array_shapes(min_side=0)))
def test_any_array_comes_back_the_same(array):
    stored = Box("b", (np.ones(3), array.T, None, 1.5))
    box = cached("box", uuid.uuid4().hex, lambda: stored, [Box])
    assert box is not stored
    np.testing.assert_array_equal(box.parts[1], array.T, strict=True)
    assert (box.name, *box.parts[2:]) == ("b", None, 1.5)


def test_jobs_that_start_together_build_once(cache):
    builds, together = [], threading.Barrier(8)

    def build():
        builds.append(1)
        return np.arange(5)

    def job(_):
        together.wait()
        return cached("thing", "key", build, []).sum()

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(job, range(8))) == [10] * 8
    assert len(builds) == 1


def box(key="key"):
    return cached("box", key, lambda: Box("b", PARTS), [Box])


def assert_right(found):
    assert found.name == "b"
    for part, expected in zip(found.parts, PARTS, strict=True):
        np.testing.assert_array_equal(part, expected, strict=True)
    for array in found.parts[:2]:
        assert (array.flags.writeable, array.ctypes.data % 64) == (False, 0)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.integers(0, 2), st.floats(0, 1, exclude_max=True), st.integers(0, 255))
def test_a_changed_byte_or_a_short_file_is_mended(cache, which, place, change):
    box()
    path = sorted(path for path in cache.glob("*/*") if path.stat().st_size)[which]
    sound = path.read_bytes()
    at = int(place * len(sound))
    path.write_bytes(
        sound[:at] + (bytes([sound[at] ^ change]) + sound[at + 1 :] if change else b"")
    )
    assert not is_cached("box", "key")
    assert_right(box())
    assert path.read_bytes() == sound


def test_a_zeroed_page_and_vanished_files_are_mended(cache):
    box()
    with max(cache.glob("*/*"), key=lambda path: path.stat().st_size).open("r+b") as stream:
        stream.seek(8192)
        stream.write(bytes(4096))
    assert_right(box())
    for path in list(cache.glob("*/*")):
        path.unlink()
        assert_right(box())
    shutil.rmtree(cache)
    assert_right(box())


def test_one_entry_does_not_pass_for_another(cache):
    cached("box", "other", lambda: Box("other", ()), [Box])
    (entry,) = cache.glob("*/*.entry")
    entry.rename(entry.with_name("box-key.entry"))
    assert_right(box())


def test_equal_arrays_are_stored_once_and_mapped_once(cache):
    first, size = box(), cache_usage().size
    twin, other = box("twin"), cached("box", "other", lambda: (np.ones(3), PARTS[0].copy()), [])
    assert size > PARTS[0].nbytes
    assert cache_usage().size - size < 30_000
    for array in (box().parts[0], twin.parts[0], other[1]):
        assert array.ctypes.data == first.parts[0].ctypes.data


def test_an_entry_of_many_large_arrays_opens_few_files(cache, monkeypatch):
    monkeypatch.setattr(packing, "LARGE", 8)
    parts = tuple(np.arange(size) for size in range(300))
    for found, part in zip(cached("box", "key", lambda: parts, []), parts, strict=True):
        np.testing.assert_array_equal(found, part)
    assert len(list(cache.glob("*/*.arrays"))) < 64


@pytest.fixture(params=["full", "unwritable"])
def no_room(request, cache):
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    if request.param == "full":
        resource.setrlimit(resource.RLIMIT_FSIZE, (10**6, before[1]))
    else:
        cache.write_text("a file in the way")
    yield
    resource.setrlimit(resource.RLIMIT_FSIZE, before)


def test_without_room_entries_are_kept_in_memory(no_room, caplog):
    assert_right(box())
    assert_right(cached("box", "key", lambda: pytest.fail("built again"), [Box]))
    for number in range(10):
        box(f"other{number}")
    assert (is_cached("box", "key"), is_cached("box", "other9")) == (False, True)
    (warning,) = (each for each in caplog.records if each.levelno == logging.WARNING)
    assert "N3FIT_CACHE" in warning.getMessage()
    assert cache_usage().size <= 11 * 4096  # Only their locks are left.


def test_an_error_in_building_is_not_blamed_on_the_cache(cache):
    with pytest.raises(FileNotFoundError, match="table"):
        cached("box", "key", (cache / "table").read_bytes, [])


def test_a_key_follows_all_the_source_and_the_libraries(tmp_path, monkeypatch):
    monkeypatch.setattr(keys, "PACKAGE", tmp_path / "package")
    monkeypatch.setattr(keys, "_code", keys._code.__wrapped__)
    monkeypatch.syspath_prepend(tmp_path)

    def changes_the_key(name, text=""):
        before = cache_key(1)
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
        return cache_key(1) != before

    assert changes_the_key("package/new/deep/__init__.py")
    assert changes_the_key("package/new/deep/__init__.py", "x = 1")
    assert changes_the_key("package/new/deep/cuts.yaml")
    assert changes_the_key("nnpdf_data-9.0.dist-info/METADATA")
    assert changes_the_key("eko-9.0.dist-info/METADATA")
    assert not changes_the_key("package/new/deep/__pycache__/x.pyc")
    assert not changes_the_key("unrelated-9.0.dist-info/METADATA")


def test_memory_holds_only_the_latest_objects():
    memory = MemoryCache(2)
    found = [memory.get(key, lambda turn=turn: turn) for turn, key in enumerate("abacab")]
    assert found == [0, 1, 0, 3, 0, 5]


def test_another_maxlambda_takes_no_more_room(cache, toy_card):
    card = toy_card()
    problem_of(parse_runcard(card))
    before = set(cache.glob("*/*.arrays"))
    card["positivity"]["posdatasets"][0]["maxlambda"] = 1234
    problem_of(parse_runcard(card))
    assert set(cache.glob("*/*.arrays")) == before != set()


def test_the_problem_follows_its_files_and_its_cuts_but_not_the_seeds(toy_card, tmp_path):
    write_pdf_set(tmp_path / "own")
    cuts = {"t0pdfset": str(tmp_path / "own")}
    first = problem_of(parse_runcard(toy_card(datacuts=cuts)))
    assert problem_of(parse_runcard(toy_card(datacuts=cuts, nnseed=9))).key == first.key
    assert (
        len(problem_of(parse_runcard(toy_card(datacuts=cuts | {"q2min": 1, "w2min": 0}))).data)
        == 108
    )

    shutil.rmtree(tmp_path / "own")
    write_pdf_set(tmp_path / "own", partons=lambda x, member: 2 * toy_partons(x))
    second = problem_of(parse_runcard(toy_card(datacuts=cuts)))
    np.testing.assert_allclose(second.t0_pdf, 2 * first.t0_pdf, rtol=1e-5, atol=1e-6)
