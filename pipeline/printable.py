"""Users' text with its control characters spelt out, for a terminal or a drawing."""

from typing import Any


def printable(value: Any) -> str:
    text = f"{value:.6g}" if isinstance(value, float) else "" if value is None else str(value)
    return "".join(character if character.isprintable() else repr(character)[1:-1] for character in text)
