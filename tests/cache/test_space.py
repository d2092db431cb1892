import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from n3fit.cache import cache_usage, cached, clear_cache, in_workspace, is_cached
from n3fit.cli.main import main
from n3fit.errors import InputError
from n3fit.files import scratch

KEY = "0123456789abcdef" * 2
OLD = [
    f"data-{KEY}/arrays.bin",
    f"data-{KEY}/tree.json",
    f"fast-tables-{KEY}.lock",
    f".0123456789ab.evolution-step-{KEY}/arrays.bin",
    f"programs/{KEY[:16]}/tensorflow_cpu-2.22.1/xla_compile_cache__1__2__XLA_CPU_JIT.pb",
    f"programs/{KEY[:16]}/jax/jit_precise-{KEY}{KEY}-cache",
]
USERS = [
    "notes.txt",
    ".hidden",
    "uv.lock",
    f"run-{KEY}.lock",
    "data-2024/arrays.bin",
    f"data-{KEY}/notes.txt",
    "programs/fit.py",
    "n3fit-2/notes.txt",
]


def entry(number, what="data"):
    """Return an entry of 100 kB."""
    return cached(what, f"{number:032x}", lambda: np.full(12_500, number), [])


def present(what="data"):
    return [number for number in range(10) if is_cached(what, f"{number:032x}")]


def age(cache):
    for path in cache.rglob("*"):
        os.utime(path, (0, path.stat().st_mtime - 100))


def write(cache, names):
    for name in names:
        (cache / name).parent.mkdir(parents=True, exist_ok=True)
        (cache / name).write_bytes(bytes(10_000))


@pytest.fixture(autouse=True)
def _room_for_three(cache, monkeypatch):
    monkeypatch.setenv("N3FIT_CACHE_SIZE", "350 kB")


def test_the_least_recently_used_goes_first(cache):
    for number in (0, 1, 2, 0, 3):
        entry(number)
        age(cache)
    assert present() == [0, 2, 3]
    assert 300_000 < cache_usage().size <= 350_000


def test_what_is_in_use_and_what_took_hours_stay(cache):
    entry(9, "evolution step")
    used = entry(0)
    for number in range(1, 6):
        age(cache)
        entry(number)
    assert (present(), present("evolution step")) == ([0, 5], [9])
    clear_cache()
    assert (present(), present("evolution step")) == ([0], [9])
    del used
    assert clear_cache(force=True).size == 0


def test_shared_arrays_stay_until_their_last_entry_goes(cache):
    entry(0)
    entry(0, "evolution step")
    assert 100_000 < clear_cache().evolution < 110_000
    assert (present(), present("evolution step")) == ([], [0])


def test_leftovers_count_and_go_but_the_users_files_stay(cache):
    write(cache, OLD + USERS)
    drafts = []
    for name in (f"{KEY}.arrays", f"data-{KEY}.entry"):
        with scratch(cache / "n3fit-2" / name) as draft:
            drafts.append(draft)
    write(cache, [*drafts, in_workspace(lambda folder: folder) / "operators/a.npz"])
    assert cache_usage().size == 10_000 * (len(OLD) + 3)
    age(cache)
    for number in range(4):
        entry(number)
    assert not [path for path in [*drafts, *OLD] if (cache / path).exists()]
    assert clear_cache(force=True).size == 0
    left = {str(path.relative_to(cache)) for path in cache.rglob("*") if path.is_file()}
    assert left == {*USERS, "n3fit-2/writing.lock"}


def test_jobs_evict_while_others_read_and_build(caplog):
    def job(seed):
        numbers = np.random.default_rng(seed).integers(10, size=8).tolist()
        return all((entry(number) == number).all() for number in numbers)

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(job, range(4)))
    assert "Cannot" not in caplog.text


@pytest.mark.parametrize("text", ["20", "-1GB", "lots", "2 apples", "1,5GB"])
def test_a_limit_needs_a_number_and_a_unit(text, monkeypatch):
    monkeypatch.setenv("N3FIT_CACHE_SIZE", text)
    with pytest.raises(InputError, match=r"N3FIT_CACHE_SIZE .* such as 20GB"):
        entry(0)


def test_the_command_shows_and_clears(cache, capsys, monkeypatch):
    monkeypatch.setenv("N3FIT_CACHE_SIZE", "2g")
    assert (main(["cache", "--clear"]), cache.exists()) == (0, False)
    entry(0)
    write(cache, [f"evolution-step-{KEY}/arrays.bin"])
    for words in ([], ["--clear"], ["--clear", "--force"]):
        assert main(["cache", *words]) == 0
    output = capsys.readouterr().out
    assert f"The cache {cache} holds 118.3 KB, and its limit is 2.0 GB." in output
    assert "holds 10.0 KB" in output
    assert "Add --force" in output
    assert output.endswith("holds 0 B, and its limit is 2.0 GB.\n")
