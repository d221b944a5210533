"""Align words with word pieces by character offsets, and lay the pieces out as encoder inputs."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from tokenizers import Tokenizer

Span = tuple[int, int]


class Sentence(NamedTuple):
    ids: list[int]
    # For each word, its range in `ids`: never empty, and shared where one piece spans two words.
    ranges: list[Span]


def align(ids: Sequence[int], offsets: Sequence[Span], words: Sequence[Span], unknown: int) -> Sentence:
    """Give each word the pieces that overlap it. A word that the tokenizer dropped gets an unknown piece."""
    pieces = list(ids)
    starts, stops = [start for start, _ in offsets], [stop for _, stop in offsets]
    ranges, inserted = [], 0
    for start, stop in words:
        first, last = bisect_right(stops, start), bisect_left(starts, stop)
        if first < last:
            ranges.append((first + inserted, last + inserted))
        else:
            pieces.insert(first + inserted, unknown)
            ranges.append((first + inserted, first + inserted + 1))
            inserted += 1
    return Sentence(pieces, ranges)


def mark(sentence: Sentence, words: Span, marker: Sequence[int]) -> Sentence:
    """Put the marker's pieces before and after a run of words. They belong to no word."""
    first, last, size = sentence.ranges[words[0]][0], sentence.ranges[words[1] - 1][1], len(marker)
    ids = [*sentence.ids[:first], *marker, *sentence.ids[first:last], *marker, *sentence.ids[last:]]
    ranges = [
        (start + size * ((start >= first) + (start >= last)), stop + size * ((stop > first) + (stop > last)))
        for start, stop in sentence.ranges
    ]
    return Sentence(ids, ranges)


@dataclass(frozen=True)
class Template:
    """A tokenizer's special tokens and token types around one or two sentences."""

    # (piece id, token type) for a special token, and (None, token type) in the place of a sentence.
    slots: tuple[tuple[int | None, int], ...]

    @classmethod
    def of(cls, tokenizer: Tokenizer, sentences: int) -> "Template":
        probe = tokenizer.encode("a", "a" if sentences == 2 else None)
        slots: list[tuple[int | None, int]] = []
        seen = set()
        for piece, kind, sentence in zip(probe.ids, probe.type_ids, probe.sequence_ids, strict=True):
            if sentence is None:
                slots.append((piece, kind))
            elif sentence not in seen:
                seen.add(sentence)
                slots.append((None, kind))
        return cls(tuple(slots))

    @property
    def specials(self) -> int:
        return sum(piece is not None for piece, _ in self.slots)


def truncate(sentences: Sequence[Sentence], room: int) -> list[Sentence]:
    """Cut the longer sentence first until `room` pieces remain. Words past the cut get empty ranges."""
    shortest = min(len(sentence.ids) for sentence in sentences)
    if sum(len(sentence.ids) for sentence in sentences) <= room:
        return list(sentences)
    limit = room if len(sentences) == 1 else max(room - shortest, room // 2)
    return [
        Sentence(ids[:limit], [(min(start, limit), min(stop, limit)) for start, stop in ranges])
        for ids, ranges in sentences
    ]


def windows(sentence: Sentence, room: int, margin: int = 0) -> list[Sentence]:
    """Split between words into parts of at most `room` pieces. A longer word keeps its first pieces.

    At each end a part also keeps up to `margin` pieces that belong to no word, such as markers.
    """
    if len(sentence.ids) <= room:
        return [sentence]
    room -= 2 * margin
    groups: list[list[Span]] = []
    for start, stop in sentence.ranges:
        if not groups or stop - groups[-1][0][0] > room:
            groups.append([])
        groups[-1].append((start, min(stop, start + room)))
    free = set(range(len(sentence.ids))).difference(*(range(*word) for word in sentence.ranges))
    parts = []
    for group in groups:
        first, last = group[0][0], group[-1][1]
        for _ in range(margin):
            first, last = first - (first - 1 in free), last + (last in free)
        parts.append(
            Sentence(sentence.ids[first:last], [(start - first, stop - first) for start, stop in group])
        )
    return parts


def lay_out(inputs: Sequence[Sequence[Sentence]], template: Template) -> dict[str, list[int]]:
    """The pieces record of a row, from its encoder inputs (one, or its windows)."""
    ids: list[int] = []
    types: list[int] = []
    ranges: list[Span] = []
    lengths = []
    for sentences in inputs:
        before, remaining = len(ids), iter(sentences)
        for special, kind in template.slots:
            sentence = next(remaining) if special is None else Sentence([special], [])
            ranges += [(start + len(ids), stop + len(ids)) for start, stop in sentence.ranges]
            ids += sentence.ids
            types += [kind] * len(sentence.ids)
        lengths.append(len(ids) - before)
    return {
        "piece_ids": ids,
        "piece_types": types,
        "window_lengths": lengths,
        "piece_start": [start for start, _ in ranges],
        "piece_stop": [stop for _, stop in ranges],
    }
