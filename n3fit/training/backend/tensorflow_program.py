"""Compiling each of TensorFlow's programs once, and keeping it in n3fit's cache.

TensorFlow can keep programs in a folder itself. But it runs a damaged file as it is, and it fails
if the disk is full. So its folder is in memory, and we carry the programs to and from the cache.

A program is known by its graph, so the function is first traced. That too can take a second. If the
caller gives a key for all that the function computes, the graph is kept in the cache as well.
"""

import functools
import hashlib
import itertools
import logging
import os
import threading
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.core.framework.function_pb2 import FunctionDefLibrary
from tensorflow.python.eager.context import context
from tensorflow.python.framework import ops

from n3fit.cache import cache_key, find, keep
from n3fit.cache.keys import processor
from n3fit.training.runtime import PROGRAM_FOLDER

log = logging.getLogger(__name__)

#: How many functions were traced for each set of shapes.
_traced: Counter[str] = Counter()
#: XLA never frees a program, which takes about 40 MB. So equal functions must share one.
_programs: dict[str, "Program"] = {}
#: The compiler's options, as they are while the backend starts.
_FLAGS = os.environ.get("XLA_FLAGS")


def program_of(
    function: Callable[..., Any], arguments: Sequence[Any], key: str | None = None
) -> "Program":
    """Return a function's program for the shapes of these tensors. Threads must take turns."""
    shapes = cache_key([(tuple(each.shape), each.dtype.name) for each in arguments])
    if key and (found := _keyed_program(function, arguments, cache_key(shapes, key, _compiler()))):
        return found
    _traced[shapes] += 1
    label = _label(cache_key(shapes, _traced[shapes]))
    traced = _trace(function, arguments, label)
    digest = _digest(traced, label)
    if digest not in _programs:
        _programs[digest] = Program(traced, label, digest)
    return _programs[digest]


def _keyed_program(
    function: Callable[..., Any], arguments: Sequence[Any], key: str
) -> "Program | None":
    """Trace the function only if the cache lacks its graph. Return None if it cannot be kept."""
    if key not in _programs:
        graph = find("graph", key)
        if graph is None:
            graph = _pack_graph(function, arguments, _label(key))
            if graph is None:
                return None
            keep("graph", key, graph)
        _programs[key] = Program(_load_graph(*graph), _label(key), key)
    return _programs[key]


def _label(key: str) -> str:
    """Two programs of a process must never have the same label, or one would run as the other."""
    return str(10**10 + int(key, 16) % (8 * 10**10))


def _pack_graph(function: Callable[..., Any], arguments: Sequence[Any], label: str) -> Any:
    """Return the bytes of a function's graph with those that it calls, and its outputs' nest."""
    # TensorFlow keeps the Python lines of what it traces, and they would enter this run's program
    # but not the next one's. So what is loaded has another label than what is traced.
    draft = _label(cache_key(label))
    traced = _trace(function, arguments, draft)
    if traced.captured_inputs:  # The graph would lack these tensors.
        return None
    library = FunctionDefLibrary(function=traced.graph.as_graph_def().library.function)
    library.function.append(traced.function_def)
    outputs = tf.nest.map_structure(lambda _: 0, traced.structured_outputs)
    content = library.SerializeToString().replace(draft.encode(), label.encode())
    return np.frombuffer(content, np.uint8), outputs


def _load_graph(content: Any, outputs: Any) -> Callable[..., Any]:
    """Hand TensorFlow what `_pack_graph` made, and return the function."""
    definitions = FunctionDefLibrary.FromString(bytes(content)).function
    for definition in definitions:
        context().add_function_def(definition)
    name, count = definitions[-1].signature.name.encode(), len(tf.nest.flatten(outputs))
    return lambda *flat: tf.nest.pack_sequence_as(
        outputs, context().call_function(name, list(flat), count)
    )


@functools.cache
def _announce_compiling() -> None:
    log.info("Compiling the model; later runs will find this in the cache.")


class Program:
    """A traced function, which XLA loads from the cache or compiles when it is first called."""

    def __init__(self, traced: Any, label: str, digest: str) -> None:
        self._traced, self._label = traced, label
        self._key = cache_key(label, digest, _compiler())
        files = find("program", self._key) or ()
        tf.io.gfile.makedirs(PROGRAM_FOLDER)
        for name, content in files:
            with tf.io.gfile.GFile(f"{PROGRAM_FOLDER}/{name}", "wb") as stream:
                stream.write(bytes(content))
        self._earlier_files = _listing()
        self._was_found, self._has_run, self._compiling = bool(files), False, threading.Lock()

    def __call__(self, arguments: Sequence[Any]) -> Any:
        if not (self._was_found or self._has_run):
            # One thread compiles. The others, each on its own device, then load what it made.
            with self._compiling:
                if not self._has_run:
                    _announce_compiling()
                    return self._run(arguments)
        return self._run(arguments)

    def _run(self, arguments: Sequence[Any]) -> Any:
        result = self._traced(*arguments)
        if not self._has_run:
            self._keep()
            self._has_run = True
        return result

    def _keep(self) -> None:
        """Store this program, if it had to be compiled. Other threads' programs may be new too."""
        files = []
        for name in sorted(_listing() - self._earlier_files):
            content = tf.io.gfile.GFile(f"{PROGRAM_FOLDER}/{name}", "rb").read()
            if self._label.encode() in content:
                files.append((name, np.frombuffer(content, np.uint8)))
        if files:
            keep("program", self._key, tuple(files))


def _trace(function: Callable[..., Any], arguments: Sequence[Any], label: str) -> Any:
    """Return the function's graph, in whose names all numbers begin with the digits of `label`.

    The names are part of the program. TensorFlow numbers them by a count of all the tensors that
    any thread has made, so that another process would seldom know the program again.
    """
    ops.get_default_graph()  # The first tracing would make it, and use up a number.
    count = itertools.count(int(label) * 10**8)
    usual, thread = ops.uid, threading.get_ident()
    ops.uid = lambda: next(count) if threading.get_ident() == thread else usual()
    try:
        jitted = tf.function(function, jit_compile=True, autograph=False)
        return jitted.get_concrete_function(*arguments)
    finally:
        ops.uid = usual
        # Custom gradients have done their work, but this table would keep their graph for good.
        gradients = ops._gradient_registry._registry
        for name in [name for name in list(gradients) if label in name]:
            del gradients[name]


def _digest(traced: Any, label: str) -> str:
    """Hash what a traced function computes, whatever its label."""
    graph = traced.graph.as_graph_def()
    graph.library.function.sort(key=lambda each: each.signature.name)
    parts = [graph.SerializeToString(deterministic=True).replace(label.encode(), b"")]
    parts.append(repr(tf.nest.map_structure(lambda _: 0, traced.structured_outputs)).encode())
    # The graph does not hold the tensors that the function takes from outside its arguments.
    for tensor in traced.captured_inputs:
        parts.append(label.encode() if tensor.dtype == tf.resource else tensor.numpy().tobytes())
    return hashlib.sha256(b"".join(parts)).hexdigest()


def _compiler() -> list[Any]:
    """Return what a program depends on beside its graph."""
    cards = map(tf.config.experimental.get_device_details, tf.config.get_visible_devices("GPU"))
    return [tf.__version__, _FLAGS, processor(), list(cards)]


def _listing() -> set[str]:
    return {name for name in tf.io.gfile.listdir(PROGRAM_FOLDER) if name.endswith(".pb")}
