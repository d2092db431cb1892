"""The methodologies that one compiled program has room for."""

from dataclasses import dataclass

from n3fit.runcard.methodology import Parameters

#: Padding a layer up to this width costs less than another program.
CHEAP_WIDTH = 48


@dataclass(frozen=True, eq=False)
class Room:
    #: Of hidden layers.
    widest: int = 0
    activations: frozenset[str] = frozenset()
    optimisers: frozenset[str] = frozenset()
    has_dropout: bool = False
    has_regulariser: bool = False

    def including(self, parameters: Parameters) -> "Room":
        return Room(
            max([self.widest, *parameters.nodes_per_layer[:-1]]),
            self.activations | set(parameters.activation_per_layer[:-1]),
            self.optimisers | {parameters.optimizer.optimizer_name},
            self.has_dropout or parameters.dropout > 0,
            self.has_regulariser or parameters.regularizer is not None,
        )

    def padded_width(self, width: int) -> int:
        """Round up to one of few sizes, in whole vector registers."""
        size = CHEAP_WIDTH
        while size < width:
            size *= 2
        return min(size, -(-self.widest // 8) * 8)
