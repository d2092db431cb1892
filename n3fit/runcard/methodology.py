"""The keys that say how to fit: the network, its training and the flavour basis."""

from collections.abc import Callable, Mapping
from typing import Annotated, Any, Literal, TypeAlias

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from n3fit.runcard.block import (
    Count,
    Flag,
    Name,
    NonNegative,
    Positive,
    Range,
    RuncardBlock,
    one_of,
)

#: Keras 3's element-wise activations that need no argument, listed so as not to import Keras.
KERAS_ACTIVATIONS = (
    "celu", "elu", "exponential", "gelu", "hard_shrink", "hard_sigmoid", "hard_silu", "hard_swish",
    "hard_tanh", "linear", "log_sigmoid", "mish", "relu", "relu6", "selu", "sigmoid", "silu",
    "soft_shrink", "softplus", "softsign", "sparse_plus", "sparse_sigmoid", "squareplus", "swish",
    "tanh", "tanh_shrink",
)  # fmt: skip
NNPDF_ACTIVATIONS = ("leaky_relu", "modified_tanh", "square", "square_singlet")

CUSTOM_ACTIVATIONS: dict[str, Callable[[Any], Any]] = {}


def register_activation(name: str, function: Callable[[Any], Any]) -> None:
    """Add an activation function that runcards loaded from now on may use.

    Args:
        name: Its name in `activation_per_layer`. It must not be that of a built-in activation.
        function: An element-wise function of one tensor, written with `keras.ops` or operators.

    Example:
        >>> from n3fit.runcard import changed, load_runcard
        >>> register_activation("cubic", lambda x: x**3)
        >>> changes = {"parameters.activation_per_layer": ["cubic", "tanh", "linear"]}
        >>> card = changed(load_runcard("quickstart"), changes, "my changes")
        >>> card.parameters.activation_per_layer
        ('cubic', 'tanh', 'linear')
        >>> del CUSTOM_ACTIVATIONS["cubic"]  # to undo the registration
    """
    if name in KERAS_ACTIVATIONS + NNPDF_ACTIVATIONS:
        raise ValueError(f"{name!r} is a built-in activation: choose another name")
    CUSTOM_ACTIVATIONS[name] = function


def _known_activation(name: str) -> str:
    return one_of(name, sorted([*KERAS_ACTIVATIONS, *NNPDF_ACTIVATIONS, *CUSTOM_ACTIVATIONS]))


Activation = Annotated[Name, AfterValidator(_known_activation)]
Initializer: TypeAlias = Literal["glorot_normal", "glorot_uniform", "random_uniform"]
LayerType: TypeAlias = Literal["dense", "dense_per_flavour"]
OptimizerName: TypeAlias = Literal[
    "Nadam", "Adam", "Amsgrad", "RMSprop", "Adadelta", "Adagrad", "Adamax", "SGD"
]
SumRules: TypeAlias = Literal["ALL", "MSR", "VSR", "ALLBUTCSR", "TSR", "NONE"]
#: The width of Gauss–Newton's prior with the highest evidence: see docs/solvers.md.
DEFAULT_PRIOR_GAIN = 1.4
SELF_CONSISTENT_IS_GONE = (
    "parameters.regularizer: `self_consistent` has been removed, because it biases a fit and "
    "leaves its bands too small. Delete it: look-back stopping regularises the fit."
)


_LIGHT_EVOLUTION = ("sng", "g", "v", "v3", "v8", "t3", "t8")
_LIGHT_QUARKS = ("u", "ubar", "d", "dbar", "s", "sbar")


#: Each `fitbasis` with its `fl` names. A runcard may list them in any order.
FIT_BASES: dict[str, tuple[str, ...]] = {
    "EVOL": (*_LIGHT_EVOLUTION, "t15"),
    "CCBAR_ASYMM": (*_LIGHT_EVOLUTION, "t15", "v15"),
    "NN31IC": (*_LIGHT_EVOLUTION, "cp"),
    "NN31PC": _LIGHT_EVOLUTION,
    "PDF4LHC20": ("sng", "g", "v", "v3", "t3", "t8"),
    "FLAVOUR": (*_LIGHT_QUARKS, "c", "g"),
    "FLAVOURPC": (*_LIGHT_QUARKS, "g"),
    "CCBAR_ASYMM_FLAVOUR": (*_LIGHT_QUARKS, "c", "cbar", "g"),
    "POLARIZED_EVOL": ("sng", "g", "t3", "t8"),
    "POLARIZED_EVOL_CMP": ("sng", "g", "t3", "t8", "v", "v3"),
}


def fits_charm(fitbasis: str) -> bool:
    """Whether the basis parametrises charm, as it must exactly when the theory has IC = 1."""
    return not {"t15", "cp", "c"}.isdisjoint(FIT_BASES[fitbasis])


def layer_activations(hidden: str, layers: int) -> tuple[str, ...]:
    """Return one activation for all hidden layers, and a linear output."""
    return (*[hidden] * (layers - 1), "linear")


class OptimizerSettings(RuncardBlock):
    """The optimiser."""

    optimizer_name: OptimizerName = "Nadam"
    """The algorithm."""
    learning_rate: Positive | None = None
    """If unset: 0.001 for Nadam, Adagrad and Adamax, 1 for Adadelta, 0.01 for the others."""
    clipnorm: Positive = 1.0
    """Largest norm of the gradient of each kernel and each bias."""
    momentum: Annotated[NonNegative, Field(lt=1)] = 0.0
    """Momentum, for SGD only."""
    nesterov: Flag = False
    """Use Nesterov's momentum, for SGD only."""


class MultiplierSchedule(RuncardBlock):
    """How each set's Lagrange multiplier λ grows."""

    initial: Positive | None = None
    """The first λ. If unset, it follows from `multiplier` and `maxlambda`, or else is 1."""
    multiplier: Positive | None = None
    """Factor on λ after every 100 epochs. If unset, λ ends at `maxlambda`."""


class PositivitySchedule(MultiplierSchedule):
    """How each positivity set's λ grows, and when the set passes."""

    threshold: Positive = 1e-6
    """A set passes when its penalty, at the first λ, is below this."""


class RegularizerArgs(RuncardBlock):
    """The strengths of the `l1_l2` regulariser."""

    l1: NonNegative = 0.0
    """Factor on the sum of the absolute weights."""
    l2: NonNegative = 0.0
    """Factor on the sum of the squared weights."""


class Parameters(RuncardBlock):
    """The network and its training. What a partial block leaves out is taken from NNPDF4.0."""

    nodes_per_layer: Annotated[tuple[Count, ...], Field(min_length=1)] = (25, 20, 8)
    """Widths of the layers. The last is the size of the basis, which the default follows."""
    activation_per_layer: tuple[Activation, ...] = ("tanh", "tanh", "linear")
    """One activation per layer. If unset, `tanh` for all but the last, which is `linear`."""
    initializer: Initializer = "glorot_normal"
    """The distribution from which the initial weights are drawn."""
    layer_type: LayerType = "dense"
    """One network for all flavours, or one for each."""
    dropout: Annotated[NonNegative, Field(lt=1)] = 0.0
    """Dropout rate after the second-to-last hidden layer."""
    epochs: Count = 17000
    """Largest number of training steps."""
    stopping_patience: NonNegative = 0.1
    """Training stops when this share of `epochs` has passed since the best epoch."""
    stopping_delta: NonNegative = 0.0
    """The validation loss must fall by at least this for an epoch to be the new best."""
    fixed_length: Flag = False
    """Train on all the data, for all `epochs`, with no validation set. Not an NNPDF key."""
    threshold_chi2: Positive = 10.0
    """No epoch counts as the best until the validation χ²/N is below this."""
    optimizer: OptimizerSettings = OptimizerSettings(learning_rate=2.621e-3, clipnorm=6.073e-6)
    positivity: PositivitySchedule = PositivitySchedule()
    integrability: MultiplierSchedule = MultiplierSchedule()
    feature_scaling_points: Annotated[Count, Field(ge=2)] | None = None
    """Feed the network a rescaled x, interpolated on this many points, and drop (1−x)^β."""
    regularizer: Literal["l1_l2", "self_consistent"] | None = None
    """A penalty on the kernels. Only fits that were stored with `self_consistent` may have that."""
    regularizer_args: RegularizerArgs = RegularizerArgs()
    prior_gain: Positive | None = None
    """For `solver: gauss-newton`, the width of the weights' prior over that of `initializer`.
    If unset, it is 1.4. Not an NNPDF key."""

    def as_written(self) -> dict[str, Any]:
        """Return the block for a runcard, without the keys that have no part in this fit."""
        content = self.model_dump(mode="json", exclude_none=True)
        if self.regularizer != "l1_l2":
            del content["regularizer_args"]
        if not self.fixed_length:
            del content["fixed_length"]
        if self.optimizer.optimizer_name != "SGD":
            del content["optimizer"]["momentum"], content["optimizer"]["nesterov"]
        return content

    @model_validator(mode="before")
    @classmethod
    def _activations_follow_layers(cls, content: Any) -> Any:
        if isinstance(content, Mapping) and content.get("activation_per_layer") is None:
            nodes = content.get("nodes_per_layer")
            if isinstance(nodes, list | tuple):
                return {**content, "activation_per_layer": layer_activations("tanh", len(nodes))}
        return content


class BasisEntry(RuncardBlock):
    """One fitted flavour, x f(x) = x^(1−α) (1−x)^β NN(x)."""

    fl: Name
    """The flavour's name in `fitbasis`."""
    smallx: Range
    """The range from which α is drawn."""
    largex: Range = (0.0, 0.0)
    """The range from which β is drawn. Required, but left out under feature scaling."""
    trainable: Flag = True
    """Train α and β within their ranges."""


NNPDF40_PARAMETERS = Parameters(
    threshold_chi2=3.5,
    optimizer=Parameters().optimizer,
    positivity=PositivitySchedule(initial=184.8),
    integrability=MultiplierSchedule(initial=10),
)
#: What NNPDF needs in `parameters`, apart from the activations, which follow from the layers.
NNPDF_REQUIRED = (
    "nodes_per_layer", "initializer", "layer_type", "dropout", "epochs", "stopping_patience",
    "optimizer",
)  # fmt: skip


NNPDF40_BASIS = tuple(
    BasisEntry(fl=flavour, smallx=smallx, largex=largex, trainable=False)
    for flavour, smallx, largex in [
        ("sng", (1.089, 1.119), (1.475, 3.119)),
        ("g", (0.7504, 1.098), (2.814, 5.669)),
        ("v", (0.479, 0.7384), (1.549, 3.532)),
        ("v3", (0.1073, 0.4397), (1.733, 3.458)),
        ("v8", (0.5507, 0.7837), (1.516, 3.356)),
        ("t3", (-0.4506, 0.9305), (1.745, 3.424)),
        ("t8", (0.5877, 0.8687), (1.522, 3.515)),
        ("t15", (1.089, 1.141), (1.492, 3.222)),
    ]
)


def _known_basis(name: str) -> str:
    return one_of("EVOL" if name == "evolution" else name, FIT_BASES)


def _named_sum_rules(value: Any) -> Any:
    if isinstance(value, bool):
        return "ALL" if value else "NONE"
    return value.upper() if isinstance(value, str) else value


class Fitting(RuncardBlock):
    """The flavour basis and its sum rules."""

    fitbasis: Annotated[Name, AfterValidator(_known_basis)] = "EVOL"
    """One of the bases listed below. `evolution` is another name for `EVOL`."""
    basis: tuple[BasisEntry, ...] = NNPDF40_BASIS
    """Each flavour of `fitbasis` once, in the order of the network's outputs."""
    sum_rules: Annotated[SumRules, BeforeValidator(_named_sum_rules)] = "ALL"
    """Momentum (`MSR`), valence (`VSR`), both (`ALL` or true), both but for the charm valence
    (`ALLBUTCSR`), or none (`NONE` or false). A polarised fit takes `TSR`, for the axial charges,
    or none."""
    savepseudodata: Flag = True
    """Write each replica's pseudodata and split."""

    @property
    def flavours(self) -> tuple[str, ...]:
        """The names of the fitted flavours, in the order of the network's outputs."""
        return tuple(entry.fl for entry in self.basis)

    def all_flavours(self, has_photon: bool) -> tuple[str, ...]:
        """Return those, and then any photon, which is not fitted."""
        return (*self.flavours, "photon") if has_photon else self.flavours
