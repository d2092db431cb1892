from functools import partial
from unittest import mock

import cloudpickle
import pytest

import n3fit
from n3fit.fit.job import FitJob
from n3fit.fit.user_code import CODE_KEY, code_hashes
from n3fit.runcard import CUSTOM_ACTIVATIONS


def define(source):
    names = {"__name__": "__main__"}
    exec(source, names)
    return names["net"]


def hashes(code, recorded=None):
    return code_hashes(recorded or {}, [], code)


@pytest.mark.parametrize(
    "source",
    [
        "def net(i, o): return Dense(WIDTH)",
        "def net(i, o): return [Dense(n) for n in (5, WIDTH)]",
        "def net(i, o, width=WIDTH): return Dense(width)",
        "net = (lambda widths: lambda i, o: Dense(widths))([WIDTH])",
        "import functools; net = functools.partial(lambda i, o, width: width, width=WIDTH)",
        "N = WIDTH\ndef net(i, o): return Dense(N)",
        "N = [WIDTH]\ndef layers(): return [Dense(n) for n in N]\ndef net(i, o): return layers()",
        "def net(i, o): return net(i, WIDTH)",
        "import argparse; A = argparse.Namespace(n=WIDTH)\ndef net(i, o): return Dense(A.n)",
        "import functools; D = functools.partial(range, WIDTH)\ndef net(i, o): return D()",
        "import numpy; F = {20: numpy.ones, 80: numpy.eye}[WIDTH]\ndef net(i, o): return F(i)",
        "class net:\n STEPS = WIDTH",
        "class base:\n STEPS = WIDTH\nclass net(base): pass",
        "import numpy; net = lambda i, o, widths=numpy.array([WIDTH]): widths",
        "import dataclasses\n@dataclasses.dataclass\nclass Net:\n n: int\nnet = Net(WIDTH)",
        "class net:\n def __init__(self): super().__init__(WIDTH)",
    ],
)
def test_code_with_one_name_is_told_apart_by_its_content(source):
    first, other = (define(source.replace("WIDTH", width)) for width in ("20", "80"))
    moved = define("# A comment\n\n" + source.replace("WIDTH", "20"))
    on_a_worker = cloudpickle.loads(cloudpickle.dumps(first))
    assert hashes(first) == hashes(moved) == hashes(on_a_worker) != hashes(other)


def test_neither_a_docstring_nor_a_log_of_its_calls_changes_a_function():
    source = "calls, seen = [], dict()\ndef net(i, o):\n {}\n calls.append(i)\n seen[i] = o"
    plain, described = define(source.format("")), define(source.format('"A network."'))
    described(1, 2)
    assert hashes(plain) == hashes(described)


def test_a_folder_of_an_earlier_release_or_another_python_is_compared_by_name():
    net = define("def net(i, o): pass")
    for recorded in ({"network": "net"}, {"network": "net", "your code in Python 3.1": "abc"}):
        assert hashes(net, recorded) == recorded
    assert hashes(None) == {}


def test_a_folder_refuses_a_changed_network_or_activation(write_card):
    card = write_card()
    FitJob.open(card, "net", network=partial(print, width=20)).set_up()
    FitJob.open(card, "net", network=partial(print, width=20)).set_up()
    with pytest.raises(n3fit.InputError, match=f"{CODE_KEY} changed since"):
        FitJob.open(card, "net", network=partial(print, width=80)).set_up()

    layers = {"nodes_per_layer": [4, 8], "activation_per_layer": ["mine", "linear"]}
    card = write_card("mine", parameters=layers)
    with mock.patch.dict(CUSTOM_ACTIVATIONS, mine=lambda h: h**2):
        FitJob.open(card, None).set_up()
        n3fit.register_activation("mine", lambda h: h**3)
        with pytest.raises(n3fit.InputError, match="your code"):
            FitJob.open(card, None).set_up()
