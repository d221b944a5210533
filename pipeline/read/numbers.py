"""Numbers and coordinates as chemistry files spell them."""

import math
from collections.abc import Sequence
from typing import Any

from pipeline.elements import ATOMIC_NUMBERS, ELEMENTS
from pipeline.read.lines import BadRow, Row


def number(text: Any) -> float:
    """Also reads Mathematica's `2.5*^-6`, which QM9 uses."""
    try:
        value = float(str(text).replace("*^", "e"))
    except ValueError:
        value = math.nan
    if not math.isfinite(value):
        raise BadRow(f"{text!r} is not a finite number")
    return value


def geometry(symbols: Sequence[str], coordinates: Sequence[Any]) -> Row:
    """The `elements` and `positions` of a row. An element is a symbol or an atomic number."""
    if not symbols or len(coordinates) != 3 * len(symbols):
        raise BadRow(f"it has {len(symbols)} atoms and {len(coordinates)} coordinates")
    elements = []
    for symbol in map(str, symbols):
        element = int(symbol) if symbol.isdecimal() else ATOMIC_NUMBERS.get(symbol.capitalize(), 0)
        if not 0 < element < len(ELEMENTS):
            raise BadRow(f"{symbol!r} is no element")
        elements.append(element)
    return {"elements": elements, "positions": [number(value) for value in coordinates]}
