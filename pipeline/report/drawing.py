"""A graph record as SVG."""

from typing import Any

from pipeline.domain import domain_named
from pipeline.read.lines import Row


def draw(graph: Row, metadata: dict[str, Any]) -> str:
    return domain_named(metadata["domain"]).draw(graph, metadata)
