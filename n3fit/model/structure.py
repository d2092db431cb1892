"""What is compiled into a program. Fits that agree in it share their programs."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

import keras

from n3fit.runcard import Fitting

#: Called with (inputs, outputs), it returns a built Keras model from (x, inputs) to (x, outputs).
NetworkBuilder: TypeAlias = Callable[[int, int], keras.Model]


@dataclass(frozen=True)
class Structure:
    fitting: Fitting
    dtype: str
    has_scaling: bool
    #: Replaces the perceptron that the next four describe.
    network: NetworkBuilder | None
    is_per_flavour: bool
    widths: tuple[int, ...]
    #: For each layer, those that its units can have.
    activations: tuple[tuple[str, ...], ...]
    #: Whether a hidden unit can be absent.
    is_padded: bool
    #: Those that the schedule can choose from.
    optimisers: tuple[str, ...]
    has_dropout: bool
    has_regulariser: bool
    #: A user's function may read anything, so a program with one serves only the job named here.
    owner: object
