"""The graph networks, by the names in `specs.networks`.

A network is a module with a `shape`. Called with the encoder's vectors and a batch, it gives a NetworkOutput.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

from pipeline.errors import PipelineError
from pipeline.model.gated import GatedShape
from pipeline.model.gated_words import gated_network
from pipeline.model.network import Network, NetworkShape
from pipeline.specs.networks import PAPER_NETWORK, NetworkSpec


class Shape(Protocol):
    """A dataclass with all that it takes to build the network again."""

    @property
    def width(self) -> int:
        """Of the embedding."""

    @property
    def vector_channels(self) -> int: ...

    @property
    def reads_coordinates(self) -> bool:
        """Where its graphs have them."""

    @property
    def control(self) -> str | None: ...

    def fits(self, metadata: dict[str, Any]) -> bool:
        """Whether it can read graphs with this metadata."""

    @classmethod
    def fitting(cls, spec: Any, encoder_width: int, metadata: dict[str, Any], control: str | None) -> "Shape":
        """For an encoder, and graphs with this metadata."""


class NetworkKind(NamedTuple):
    shape: Any
    build: Callable[..., Any]


NETWORKS = {
    PAPER_NETWORK: NetworkKind(NetworkShape, Network),
    "gated": NetworkKind(GatedShape, gated_network),
}


def new_network(spec: NetworkSpec, encoder_width: int, metadata: dict[str, Any], control: str | None) -> Any:
    kind = NETWORKS[spec.name]
    return kind.build(kind.shape.fitting(spec, encoder_width, metadata, control))


def require_fit(shape: Shape, metadata: dict[str, Any]) -> None:
    if not shape.fits(metadata):
        raise PipelineError(
            "the network learnt from other tags and arc labels than these sentences have. Parse both the "
            "same way: with one spaCy pipeline, or both as CoNLL-U."
        )


def name_of(shape: Shape) -> str:
    return next(name for name, kind in NETWORKS.items() if isinstance(shape, kind.shape))


def description_of(shape: Shape) -> dict[str, Any]:
    return vars(shape) | ({} if name_of(shape) == PAPER_NETWORK else {"name": name_of(shape)})


def shape_from(stored: dict[str, Any]) -> Shape:
    fields = dict(stored)
    if (name := fields.pop("name", PAPER_NETWORK)) not in NETWORKS:
        raise PipelineError(f"this model has the network {name!r}, which this release lacks. Upgrade.")
    return NETWORKS[name].shape(**fields)


def stored_network(stored: dict[str, Any]) -> Any:
    """With fresh weights."""
    shape = shape_from(stored)
    return NETWORKS[name_of(shape)].build(shape)
