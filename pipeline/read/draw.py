"""Seeded draws of rows that do not depend on a file's format or order.

Each row has a ticket: a hash of its content. A draw takes the lowest tickets, so a smaller draw is part of a
larger one, and copies of a row never stand on both sides of a split.
"""

import hashlib

import numpy as np


def ticket(content: str) -> int:
    return int.from_bytes(hashlib.blake2b(content.encode(), digest_size=8).digest())


def lowest(tickets: np.ndarray, count: int | None, among: np.ndarray | None = None) -> np.ndarray:
    """A mask of the `count` rows with the lowest tickets (all, if None), out of the mask `among`."""
    candidates = np.arange(len(tickets)) if among is None else np.flatnonzero(among)
    chosen = np.zeros(len(tickets), dtype=bool)
    chosen[candidates[np.argsort(tickets[candidates], kind="stable")[:count]]] = True
    return chosen


def hold_out(tickets: np.ndarray, count: int, among: np.ndarray | None = None) -> np.ndarray:
    """Like `lowest`, with every copy of a chosen row."""
    return np.isin(tickets, tickets[lowest(tickets, count, among)])
