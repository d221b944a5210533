"""A custom task's labels: from their spelling in its files to numbers, without guessing."""

import math
import re
import unicodedata
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Sequence
from typing import Any

from pipeline.errors import PipelineError
from pipeline.jobs.process import log
from pipeline.read.conll import to_iob2
from pipeline.read.lines import BadRow, Row, clean_text
from pipeline.read.numbers import number
from pipeline.read.records import as_words

MAX_CLASSES = 1000
_MISSING = ("", "na", "n/a", "#n/a", "nan")
_MISSING_NUMBER = (*_MISSING, "null", "none", "-", "?")
_ERROR_CELL = re.compile(r"#(VALUE!|REF!|DIV/0!|NUM!|NULL!|NAME\?)")
_YES_NO = {"1": 1.0, "true": 1.0, "yes": 1.0, "0": 0.0, "false": 0.0, "no": 0.0}
_SCHEME = {"B": "B", "I": "I", "E": "I", "L": "I", "S": "B", "U": "B"}
# A number with each decimal mark. The other mark, a space or an apostrophe may group thousands.
_SPELLINGS = {
    mark: re.compile(rf"[+-]?(\d*|[1-9]\d{{0,2}}([{other} ']\d{{3}})+)(\{mark}\d*)?([eE][+-]?\d+)?")
    for mark, other in (".,", ",.")
}


def _spelt(value: Any) -> str:
    return " ".join(str("" if value is None else value).replace("−", "-").split())


def class_name(value: Any) -> str | None:
    """None if it is missing. Programs save the class 1 as 1.0, and true as TRUE."""
    if isinstance(value, list | tuple | dict):
        raise BadRow(f"the label {str(value)[:40]} is not one value")
    name = unicodedata.normalize("NFC", " ".join(str("" if value is None else value).split()))
    if name.lower() in _MISSING:
        return None
    if _ERROR_CELL.fullmatch(name):
        raise BadRow(f"the label {name!r} is a spreadsheet's error")
    if whole := re.fullmatch(r"(-?\d+)[.,]00?", name):
        return whole[1]
    return name.lower() if name.lower() in ("true", "false") else clean_text(name, "the label")


class Labels(ABC):
    """Sees every row once, which may reject it, and can then encode them."""

    @abstractmethod
    def see(self, file: str, row: Row) -> None: ...

    @abstractmethod
    def settle(self) -> tuple[str, ...]:
        """After all rows: the names of the classes, tags or targets."""

    @abstractmethod
    def encode(self, file: str, row: Row) -> list[float]: ...


class Classes(Labels):
    def __init__(self) -> None:
        self._first: dict[str, str] = {}  # where each class first occurs
        self._of_file: dict[str, set[str]] = {}
        self._index: dict[str, int] = {}
        self._counts: Counter[str] = Counter()

    def names(self, row: Row) -> list[str]:
        if (name := class_name(row["raw"][0])) is None:
            raise BadRow("the label is missing")
        return [name]

    def see(self, file: str, row: Row) -> None:
        for name in self.names(row):
            self._first.setdefault(name, row["source"])
            self._of_file.setdefault(file, set()).add(name)
            self._counts[name] += 1

    def settle(self) -> tuple[str, ...]:
        names, (training, *others) = list(self._first), self._of_file
        shown = ", ".join(repr(name[:30]) for name in names[:5])
        if len(names) < 2:
            raise PipelineError(f"{training} has one class, {shown}. Check the label column.")
        if len(names) > MAX_CLASSES or len(names) > max(20, self._counts.total() / 2):
            raise PipelineError(
                f"{training} has {len(names)} classes in {self._counts.total()} labels ({shown}, …). "
                f"The limit is {MAX_CLASSES}, with two rows a class. Check the label column; "
                "for amounts, set kind: regression."
            )
        spellings: dict[str, str] = {}
        for name in names:
            if (other := spellings.setdefault(name.casefold(), name)) != name:
                raise PipelineError(
                    f"{self._first[name]}: the label {name!r} differs only in case from {other!r} at "
                    f"{self._first[other]}. Spell them alike, or give them different names."
                )
        self._check_strays()
        for file in others:
            if self._of_file[file].isdisjoint(self._of_file[training]):
                raise PipelineError(
                    f"{file} has the labels {sorted(self._of_file[file])[:5]}, and {training} has "
                    f"{sorted(self._of_file[training])[:5]}. Spell them alike."
                )
        numeric = all(re.fullmatch(r"-?\d+(\.\d+)?", name) for name in names)
        self._index = {name: at for at, name in enumerate(sorted(names, key=float if numeric else str))}
        return tuple(self._index)

    def _check_strays(self) -> None:
        """A typing slip, or a mark for a missing value, would become a class of its own."""
        numbers: dict[float, str] = {}
        for name, where in self._first.items():
            if re.fullmatch(r"[+-]?\d+(\.\d+)?", name) and numbers.setdefault(float(name), name) != name:
                log.warning("%s: %r and %r count as two classes", where, name, numbers[float(name)])
        for name, where in self._first.items():
            if name.lower() in _MISSING_NUMBER and len(numbers) == len(self._first) - 1 > 1:
                raise PipelineError(
                    f"{where}: the label {name!r} stands among numbers. If it is missing, leave it blank; "
                    "if it is a class, give it another name."
                )
        rare = [name for name, count in self._counts.items() if count <= min(5, self._counts.total() / 100)]
        if rare:
            shown = ", ".join(f"{name[:30]!r} at {self._first[name]}" for name in rare[:5])
            log.warning("%d class(es) have very few rows, so check their spelling: %s", len(rare), shown)

    def encode(self, file: str, row: Row) -> list[float]:
        return [self._index[name] for name in self.names(row)]


class Tags(Classes):
    """If all tags mark entities, in IOB1, IOB2, BIOES or BILOU, they become IOB2."""

    def __init__(self) -> None:
        super().__init__()
        self.entities = False

    def names(self, row: Row) -> list[str]:
        tags = [clean_text(str("" if tag is None else tag), "a tag") for tag in as_words(row["raw"][0])]
        if len(tags) != len(row["tokens"]):
            raise BadRow(f"it has {len(row['tokens'])} words and {len(tags)} tags")
        return self._as_iob2(tags) if self.entities else tags

    def _check_strays(self) -> None:
        """Rare tags, and marks as tags, are usual."""

    @staticmethod
    def _as_iob2(tags: list[str]) -> list[str]:
        closed = [False, *(tag[0] in "ELSU" for tag in tags)]
        return to_iob2(
            [
                tag if tag == "O" else ("B" if after_end else _SCHEME[tag[0]]) + tag[1:]
                for tag, after_end in zip(tags, closed, strict=False)
            ]
        )

    def settle(self) -> tuple[str, ...]:
        marking = [tag for tag in self._first if re.fullmatch(r"[BIELSU]-.+", tag)]
        stray = [tag for tag in self._first if tag != "O" and tag not in marking]
        if marking and stray and "O" in self._first:
            raise PipelineError(
                f"{self._first[stray[0]]}: the tag {stray[0]!r} is not like the entity tags O and "
                f"{marking[0]}. Mend it."
            )
        self.entities = bool(marking) and not stray
        if self.entities:
            self._first = {"O": ""} | {edge + tag[1:]: self._first[tag] for tag in marking for edge in "BI"}
        return super().settle()


class _Targets(Labels):
    def __init__(self, names: Sequence[str]) -> None:
        self._names = tuple(names)

    def _require_one(self, values: Sequence[float]) -> None:
        if all(map(math.isnan, values)):
            raise BadRow("the label is missing" if len(values) == 1 else "every label is missing")

    def settle(self) -> tuple[str, ...]:
        return self._names


class Flags(_Targets):
    """Several yes-or-no targets. A missing one is NaN."""

    def see(self, file: str, row: Row) -> None:
        self._require_one(self.encode(file, row))

    def encode(self, file: str, row: Row) -> list[float]:
        names = [class_name(value) for value in row["raw"]]
        for target, name in zip(self._names, names, strict=True):
            if name is not None and name.lower() not in _YES_NO:
                raise BadRow(f"{target} is {name!r}; with several label columns, each is 0 or 1, or blank")
        return [math.nan if name is None else _YES_NO[name.lower()] for name in names]


class Amounts(_Targets):
    """Regression targets. A missing one is NaN. Each file's own values tell its decimal mark."""

    def __init__(self, names: Sequence[str], decimal: str | None) -> None:
        super().__init__(names)
        self._decimal = decimal
        # By file: for each mark, where a value first needed it; under `?`, where one could have either.
        self._signs: dict[str, dict[str, str]] = {}
        self._marks: dict[str, str] = {}

    def see(self, file: str, row: Row) -> None:
        signs, readings = self._signs.setdefault(file, {}), []
        for value in row["raw"]:
            found = {mark: self._read(value, mark) for mark in self._decimal or ".,"}
            possible = {mark: amount for mark, amount in found.items() if amount is not None}
            if not possible:
                raise BadRow(f"the label {value!r} is not a number")
            readings.append(next(iter(possible.values())))
            where = f"{row['source']} has {_spelt(value)!r}"
            if len(possible) == 1:
                signs.setdefault(next(iter(possible)), where)
            # 1.234 is a fraction, except where semicolons hint at a country that writes 1.234,5.
            elif possible["."] != possible[","] and (
                "," in str(value) or ("." in str(value) and row.get("delimiter") == ";")
            ):
                signs.setdefault("?", where)
        self._require_one(readings)

    def settle(self) -> tuple[str, ...]:
        for file, signs in self._signs.items():
            if "." in signs and "," in signs:
                raise PipelineError(f"{signs['.']} but {signs[',']}. Use one decimal mark in the file.")
            if list(signs) == ["?"]:
                raise PipelineError(
                    f"{signs['?']}, whose mark may part decimals or thousands. "
                    "Set this task's decimal to '.' or ','."
                )
            self._marks[file] = self._decimal or ("," if "," in signs else ".")
        return super().settle()

    def encode(self, file: str, row: Row) -> list[float]:
        amounts = (self._read(value, self._marks[file]) for value in row["raw"])
        return [math.nan if amount is None else amount for amount in amounts]

    @staticmethod
    def _read(value: Any, mark: str) -> float | None:
        """None if it is no number with this decimal mark."""
        text = _spelt(value).replace("*^", "e")
        if text.lower() in _MISSING_NUMBER:
            return math.nan
        if isinstance(value, str):
            if not _SPELLINGS[mark].fullmatch(text):
                return None
            text = re.sub(rf"[^\d+\-eE{mark}]", "", text).replace(",", ".")
        try:
            return number(text)
        except BadRow:
            return None
