"""The networks and read-outs that settings can name. `pipeline.model` builds them under the same names."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

from pipeline.specs.base import Spec

PAPER_NETWORK, PAPER_READOUT = "gvp", "mean"
READOUT_NAMES = (PAPER_READOUT,)


@dataclass(frozen=True, kw_only=True)
class NetworkSpec(Spec):
    name: ClassVar[str]
    # The section, within a domain's settings, that has the fields.
    section: ClassVar[str]
    # The twins that it has.
    controls: ClassVar[tuple[str, ...]]

    layers: int
    vector_channels: int
    dropout: float

    def stored(self) -> dict[str, Any]:
        return super().stored() | ({} if self.name == PAPER_NETWORK else {"name": self.name})

    @classmethod
    def variant(cls, stored: Mapping[str, Any]) -> Any:
        return NETWORK_SPECS[stored.get("name", PAPER_NETWORK)]


@dataclass(frozen=True, kw_only=True)
class GvpSpec(NetworkSpec):
    name = PAPER_NETWORK
    section = "network"
    controls = ("chain", "shuffled", "scalar", "mlp", "gcn")


NETWORK_SPECS: dict[str, type[NetworkSpec]] = {spec.name: spec for spec in (GvpSpec,)}
