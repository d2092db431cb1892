"""Compiled programs, in memory and in the cache."""

import gc

import keras
import numpy as np
import pytest
from keras import ops

from n3fit.cache import cache_usage, clear_cache
from n3fit.training.backend import backend

ONES = np.ones(3, "float32")
on_tensorflow = pytest.mark.skipif(keras.backend.backend() != "tensorflow", reason="TensorFlow's")


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("N3FIT_CACHE", str(tmp_path / "cache"))
    if keras.backend.backend() == "jax":
        from jax._src import config

        with config.persistent_cache_min_compile_time_secs(0):
            yield tmp_path / "cache"
    else:
        yield tmp_path / "cache"


def power(base):
    """Return a function that multiplies by base⁴, deep inside two loops."""

    def twice(step):
        return lambda x: ops.fori_loop(0, 2, lambda _, y: step(y), x)

    return twice(twice(lambda x: x * base))


def run(function):
    return np.asarray(backend.compile(function)(ONES)).tolist()


def test_programs_of_equal_shapes_are_told_apart_and_stored(cache):
    assert [run(power(base)) for base in (2, 3, 2)] == [[16] * 3, [81] * 3, [16] * 3]
    assert len(list(cache.glob("*/program-*.entry"))) == 2
    outside = [ops.convert_to_tensor(base * np.ones(300, "float32")) for base in (2, 3)]
    assert [run(lambda x, t=t: ops.sum(x[:, None] * t)) for t in outside] == [1800, 2700]
    assert cache_usage().size > clear_cache().size == 0


def test_a_program_runs_without_a_cache(cache, caplog):
    cache.write_text("a file in the way")
    assert run(power(5)) == [625] * 3
    assert "Cannot write the cache" in caplog.text


@on_tensorflow
def test_a_program_has_the_same_names_whatever_came_before():
    from n3fit.training.backend.tensorflow_program import _trace

    def graph():
        traced = _trace(power(6), [ops.convert_to_tensor(ONES)], "12345678901")
        return traced.name, sorted(traced.graph._functions)

    assert graph() == graph()


@on_tensorflow
def test_equal_functions_share_a_program():
    from n3fit.training.backend.tensorflow_program import program_of

    arguments = [ops.convert_to_tensor(ONES)]
    assert program_of(power(7), arguments) is program_of(power(7), arguments)


@on_tensorflow
def test_a_function_with_a_key_is_traced_again_only_if_its_graph_is_damaged(cache, monkeypatch):
    from n3fit.training.backend import tensorflow_program

    traced = []

    def as_in_a_new_process(base):
        def function(x):
            traced.append(base)
            return power(base)(x), ops.sum(x)

        monkeypatch.setattr(tensorflow_program, "_programs", {})
        compiled = backend.compile(function, key=f"power {base}")
        compiled(ONES)
        gc.collect()  # This frees the traced function, with which the graph shares names.
        return [np.asarray(each).tolist() for each in compiled(2 * ONES)]

    expected = [[[2 * base**4] * 3, 6] for base in (2, 3, 2)]
    assert [as_in_a_new_process(base) for base in (2, 3, 2)] == expected
    assert traced == [2, 3]
    for file in cache.glob("*/*.arrays"):
        file.write_bytes(file.read_bytes()[:-1])
    assert as_in_a_new_process(3) == expected[1]
    assert traced == [2, 3, 3]
