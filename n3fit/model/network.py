"""The neural network: features (inputs, x) to one output per fitted flavour and replica."""

from collections.abc import Callable
from itertools import pairwise

import keras
import numpy as np
from keras import ops

from n3fit.arrays import Floats
from n3fit.errors import InputError
from n3fit.model.activations import activation
from n3fit.model.dropout import Noise, dropout
from n3fit.model.layer import Layer, Tensor
from n3fit.model.structure import NetworkBuilder, Structure
from n3fit.runcard import Parameters

ABSENT = -1
#: The standard deviation of a unit normal that is cut off at ±2.
_TRUNCATED_WIDTH = 0.87962566


class DenseNetwork(Layer):
    """The runcard's perceptron: one for all flavours, or one for each.

    In a padded one, a fixed weight gives each hidden unit's kind: the place of its activation in
    the layer's list, or `ABSENT`. An absent unit gives zero, and its weights stay zero.
    """

    def __init__(self, structure: Structure, inputs: int, replicas: int) -> None:
        super().__init__("network", structure.dtype)
        self.activations = tuple(structure.activations)
        *hidden, outputs = structure.widths
        parts = outputs if structure.is_per_flavour else 1
        widths = [inputs, *hidden, outputs // parts]
        self.kernels, self.biases = [], []
        for n in range(len(widths) - 1):
            shape = (replicas, parts, widths[n + 1])
            self.kernels.append(self.add_weight((*shape, widths[n]), "zeros", name=f"kernel_{n}"))
            self.biases.append(self.add_weight((*shape, 1), "zeros", name=f"bias_{n}"))
        self.kinds = [
            self.add_weight((replicas, 1, width, 1), "zeros", trainable=False, name=f"kinds_{n}")
            for n, width in enumerate(hidden if structure.is_padded else [])
        ]

    def call(self, features: Tensor, noise: Noise | None = None, points: int = 0) -> Tensor:
        """Return (replicas, flavours, x). With `noise`, dropout acts on the first `points`."""
        hidden, layers = features, len(self.kernels)
        for n, (kernel, bias) in enumerate(zip(self.kernels, self.biases, strict=True)):
            hidden = ops.einsum("rpoi,rpix->rpox" if n else "rpoi,ix->rpox", kernel, hidden) + bias
            if n == layers - 1:
                hidden = ops.reshape(hidden, (hidden.shape[0], -1, hidden.shape[-1]))
            hidden = self._activate(n, hidden)
            if noise is not None and n == layers - 3:
                hidden = dropout(hidden, noise, points)
        return hidden

    def draw(self, rng: np.random.Generator, parameters: Parameters) -> dict[int, Floats]:
        """Draw the network of `parameters`, the same whether it is then padded or not."""
        draws = {id(bias): np.zeros(bias.shape[1:]) for bias in self.biases}
        *hidden, _ = parameters.nodes_per_layer
        widths = [self.kernels[0].shape[-1], *hidden, self.kernels[-1].shape[-2]]
        for kernel, (inputs, outputs) in zip(self.kernels, pairwise(widths), strict=True):
            own = draw_kernel(parameters.initializer, (kernel.shape[1], outputs, inputs), rng)
            draws[id(kernel)] = np.zeros(kernel.shape[1:])
            draws[id(kernel)][:, :outputs, :inputs] = own
        for n, kinds in enumerate(self.kinds):
            draws[id(kinds)] = np.full(kinds.shape[1:], ABSENT)
            kind = self.activations[n].index(parameters.activation_per_layer[n])
            draws[id(kinds)][:, : hidden[n]] = kind
        return draws

    def _activate(self, layer: int, hidden: Tensor) -> Tensor:
        names = self.activations[layer]
        if layer >= len(self.kinds):
            return activation(names[0])(hidden)
        result = zeros = ops.zeros_like(hidden)
        for kind, name in enumerate(names):
            chosen = ops.equal(self.kinds[layer], kind)
            # An activation that overflows would spoil the gradient even where it is not chosen.
            result = ops.where(chosen, activation(name)(ops.where(chosen, hidden, zeros)), result)
        return result


def draw_kernel(initializer: str, shape: tuple[int, ...], rng: np.random.Generator) -> Floats:
    """Draw kernels (..., outputs, inputs) in NumPy, so that all back ends start alike."""
    width = np.sqrt(2 / (shape[-2] + shape[-1]))
    if initializer != "glorot_normal":
        limit = np.sqrt(3) * width if initializer == "glorot_uniform" else 0.5
        return rng.uniform(-limit, limit, shape)
    values = rng.standard_normal(shape)
    while (outside := np.abs(values) > 2).any():
        values[outside] = rng.standard_normal(outside.sum())
    return np.asarray(values * width / _TRUNCATED_WIDTH)


class CustomNetwork(Layer):
    """A user's Keras model, written for one replica and given weights of its own for each."""

    def __init__(
        self, builder: NetworkBuilder, inputs: int, outputs: int, replicas: int, dtype: str
    ) -> None:
        super().__init__("network", dtype)
        self.new_model: Callable[[], keras.Model] = lambda: builder(inputs, outputs)
        template = self.new_model()
        if (shape := tuple(template(ops.zeros((3, inputs), dtype)).shape)) != (3, outputs):
            raise InputError(f"The network must map (3, {inputs}) to (3, {outputs}), not {shape}.")
        if any(variable.dtype != dtype for variable in template.weights):
            raise InputError(f"The fit is in {dtype}: give the network's layers dtype={dtype!r}.")
        # A closure hides the template's own variables from Keras: only the copies are trained.
        self.run: Callable[..., Tensor] = lambda *arguments: template.stateless_call(*arguments)[0]
        self.free = [self._copy(v, replicas) for v in template.trainable_variables]
        self.frozen = [self._copy(v, replicas) for v in template.non_trainable_variables]

    def _copy(self, variable: keras.Variable, replicas: int) -> keras.Variable:
        shape = (replicas, 1, *variable.shape)
        return self.add_weight(shape, "zeros", trainable=variable.trainable, name=variable.name)

    @property
    def kernels(self) -> list[keras.Variable]:
        return [variable for variable in self.free if variable.name == "kernel"]

    def call(self, features: Tensor, noise: Noise | None = None, points: int = 0) -> Tensor:
        def one_replica(values: list[Tensor]) -> Tensor:
            split = len(self.free)
            return ops.transpose(self.run(values[:split], values[split:], ops.transpose(features)))

        return ops.vectorized_map(one_replica, [v[:, 0] for v in [*self.free, *self.frozen]])

    def draw(self, rng: np.random.Generator, _: Parameters) -> dict[int, Floats]:
        keras.utils.set_random_seed(int(rng.integers(2**31)))
        model = self.new_model()
        fresh = model.trainable_variables + model.non_trainable_variables
        pairs = zip([*self.free, *self.frozen], fresh, strict=True)
        return {id(ours): ops.convert_to_numpy(theirs)[None] for ours, theirs in pairs}
