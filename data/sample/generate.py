"""Writes the synthetic sample: `python data/sample/generate.py [FOLDER]`.

Sentences come from a small grammar and labels from the rule that made each row, so a model can learn them.
"""

import random
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

ROLES = ["farmer", "pilot", "teacher", "doctor", "painter", "judge", "sailor", "baker", "nurse", "driver"]
THINGS = ["boat", "fence", "engine", "letter", "window", "bridge", "clock", "piano", "wagon", "lamp"]
VERBS = {
    "fixed": "fix",
    "painted": "paint",
    "sold": "sell",
    "found": "find",
    "moved": "move",
    "built": "build",
}
SYNONYMS = {
    "fixed": "repaired",
    "painted": "coloured",
    "sold": "traded",
    "found": "located",
    "moved": "shifted",
    "built": "made",
}
PLACES = ["harbour", "village", "market", "station", "school", "river"]
DAYS = ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday"]
PRAISE = ["wonderful", "moving", "clever", "charming", "superb", "delightful", "warm", "gripping"]
BLAME = ["dull", "awful", "clumsy", "boring", "dreadful", "lifeless", "tedious", "bland"]
WORKS = ["film", "story", "script", "ending", "cast", "score"]
CITIES = ["Lisbon", "Oslo", "Nairobi", "Lima", "New Delhi", "Cape Town", "Quebec", "Hanoi", "Perth"]
NATIONALITIES = ["Danish", "Chilean", "Kenyan", "Polish", "Thai", "Irish"]
TRADES = ["Steel", "Rail", "Paper", "Water", "Grain"]
FIRMS = ["Works", "Union", "Bank", "Council"]
# Stand-ins for people's names, as on a specimen form.
GIVEN_NAMES = ["John", "Jane", "Richard", "Mary"]
SURNAMES = ["Doe", "Roe", "Poe", "Loe"]
TRAIN_ROWS, DEV_ROWS = 220, 60

rng = random.Random(0)


class Event(NamedTuple):
    role: str
    verb: str
    thing: str
    place: str
    day: str

    def long(self) -> str:
        return f"The {self.role} {self.verb} the {self.thing} near the {self.place} on {self.day}."

    def short(self) -> str:
        return f"The {self.role} {self.verb} the {self.thing}."

    def denied(self) -> str:
        return f"The {self.role} did not {VERBS[self.verb]} the {self.thing}."

    def passive(self) -> str:
        return f"The {self.thing} was {SYNONYMS[self.verb]} by the {self.role}."

    def question(self) -> str:
        return f"Why did the {self.role} {VERBS[self.verb]} the {self.thing}?"


CHOICES = (ROLES, list(VERBS), THINGS, PLACES, DAYS)


def event() -> Event:
    return Event(*(rng.choice(words) for words in CHOICES))


def changed(base: Event, slots: Sequence[int]) -> Event:
    words = list(base)
    for slot in slots:
        words[slot] = rng.choice([word for word in CHOICES[slot] if word != base[slot]])
    return Event(*words)


def cola(index: int) -> list[object]:
    words = rng.choice([Event.long, Event.short, Event.passive, Event.denied])(event())[:-1].split()
    good = rng.randrange(2)
    if not good:  # An article lands at the end, behind its noun.
        words.append(words.pop(len(words) - 1 - words[::-1].index("the")))
    return ["syn", good, "" if good else "*", " ".join(words) + "."]


def sst2(index: int) -> list[object]:
    label = rng.randrange(2)
    one, other = rng.sample(PRAISE if label else BLAME, 2)
    forms = ["the {2} is {0} and {1} . ", "a {0} , {1} {2} ", "what a {0} {2} , and so {1} . "]
    return [rng.choice(forms).format(one, other, rng.choice(WORKS)), label]


def mrpc(index: int) -> list[object]:
    base, same = event(), rng.randrange(2)
    other = base.passive() if same else changed(base, [0, 1, 2]).short()
    return [same, 2 * index, 2 * index + 1, base.long(), other]


def qqp(index: int) -> list[object]:
    base, same = event(), rng.randrange(2)
    other = base if same else changed(base, [0, 1, 2])
    return [
        index,
        2 * index,
        2 * index + 1,
        base.question(),
        other.question().replace("Why", "For what reason"),
        same,
    ]


def stsb(index: int) -> list[object]:
    base, differences = event(), rng.randrange(6)
    other = changed(base, rng.sample(range(5), differences))
    return [
        index,
        "synthetic",
        "grammar",
        "none",
        index,
        "none",
        "none",
        base.long(),
        other.long(),
        f"{5 - differences:.3f}",
    ]


def mnli(index: int, annotators: int = 1) -> list[object]:
    base, label = event(), rng.choice(["entailment", "neutral", "contradiction"])
    hypothesis = {
        "entailment": base.short(),
        "neutral": f"{base.short()[:-1]} for a friend.",
        "contradiction": base.denied(),
    }
    return [
        index,
        index,
        index,
        "synthetic",
        "",
        "",
        "",
        "",
        base.long(),
        hypothesis[label],
        *[label] * (annotators + 1),
    ]


def qnli(index: int) -> list[object]:
    base, answered = event(), rng.randrange(2)
    sentence = base.long() if answered else changed(base, [0, 2]).short()
    return [
        index,
        base.question().replace("Why", "When"),
        sentence,
        "entailment" if answered else "not_entailment",
    ]


def rte(index: int) -> list[object]:
    base, follows = event(), rng.randrange(2)
    return [
        index,
        base.long(),
        base.passive() if follows else base.denied(),
        "entailment" if follows else "not_entailment",
    ]


def wnli(index: int) -> list[object]:
    base, follows = event(), rng.randrange(2)
    state = rng.choice(["old", "cheap", "broken", "heavy"])
    premise = f"{base.short()[:-1]} because it was {state}."
    return [index, premise, f"The {base.thing if follows else base.role} was {state}.", follows]


def news() -> list[tuple[str, str]]:
    """A sentence as (word, IOB1 tag) pairs."""
    entities = {
        "PER": lambda: f"{rng.choice(GIVEN_NAMES)} {rng.choice(SURNAMES)}",
        "ORG": lambda: f"{rng.choice(CITIES)} {rng.choice(TRADES)} {rng.choice(FIRMS)}",
        "LOC": lambda: rng.choice(CITIES),
        "MISC": lambda: rng.choice(NATIONALITIES),
    }
    base = event()
    forms = [
        f"PER {base.verb} a MISC {base.thing} in LOC .",
        f"ORG said on {base.day} that PER had {base.verb} the {base.thing} .",
        f"The MISC {base.role} left LOC for LOC on {base.day} .",
        f"A {base.role} from ORG met PER near the {base.place} .",
        f"Flights LOC LOC resume on {base.day} .",
        base.long()[:-1] + " .",
    ]
    tagged: list[tuple[str, str]] = []
    for slot in rng.choice(forms).split():
        if slot not in entities:
            tagged.append((slot, "O"))
            continue
        touches = bool(tagged) and tagged[-1][1][2:] == slot
        tagged += [
            (word, f"{'B' if touches and not at else 'I'}-{slot}")
            for at, word in enumerate(entities[slot]().split())
        ]
    return tagged


def corpus_line() -> str:
    if rng.random() < 0.4:
        return " ".join(word for word, _ in news())
    sentence = rng.choice([Event.long, Event.passive, Event.denied, Event.question])(event())
    return f"{sentence[:-1]} {sentence[-1]}"


VESSELS = ["box", "bottle", "basket", "drawer"]
# For each relation, the words of its first and second member, and a sentence with either of them first.
RELATIONS = {
    "Cause-Effect": (["storm", "fire", "virus"], ["damage", "delay", "fever"], "caused the", "came from the"),
    "Component-Whole": (["handle", "wheel", "lid"], THINGS, "is part of the", "has a"),
    "Content-Container": (THINGS, VESSELS, "was in the", "contained a"),
    "Entity-Destination": (THINGS, PLACES, "was sent to the", "received the"),
    "Entity-Origin": (THINGS, PLACES, "arrived from the", "is the source of the"),
    "Instrument-Agency": (["hammer", "brush", "knife"], ROLES, "is used by the", "works with a"),
    "Member-Collection": (ROLES, ["team", "crew", "union"], "joined the", "includes a"),
    "Message-Topic": (["report", "lecture", "essay"], THINGS, "describes the", "is discussed in the"),
    "Product-Producer": (THINGS, ROLES, "was made by the", "created the"),
}


def semeval(number: int) -> list[str]:
    """The four lines of a record."""
    name = rng.choice([*RELATIONS, "Other"])
    firsts, seconds, *phrases = RELATIONS.get(name, (ROLES, PLACES, "walked past the", "lay behind the"))
    turned = rng.randrange(2)
    one, other = [rng.choice(firsts), rng.choice(seconds)][:: -1 if turned else 1]
    end = rng.choice([f"on {rng.choice(DAYS)}", f"in {rng.choice(CITIES)}"])
    label = name if name == "Other" else name + ("(e2,e1)" if turned else "(e1,e2)")
    return [
        f'{number}\t"The <e1>{one}</e1> {phrases[turned]} <e2>{other}</e2> {end}."',
        label,
        "Comment:",
        "",
    ]


_MNLI_HEAD = "index promptID pairID genre sentence1_binary_parse sentence2_binary_parse"
_MNLI_HEAD += " sentence1_parse sentence2_parse"
_PAIR_HEAD = "index sentence1 sentence2 label"
GLUE: dict[str, tuple[list[str], Callable[[int], list[object]]]] = {
    "CoLA": ([], cola),
    "SST-2": (["sentence", "label"], sst2),
    "MRPC": (["\ufeffQuality", "#1 ID", "#2 ID", "#1 String", "#2 String"], mrpc),
    "QQP": (["id", "qid1", "qid2", "question1", "question2", "is_duplicate"], qqp),
    "STS-B": (
        [
            "index",
            "genre",
            "filename",
            "year",
            "old_index",
            "source1",
            "source2",
            "sentence1",
            "sentence2",
            "score",
        ],
        stsb,
    ),
    "MNLI": (f"{_MNLI_HEAD} sentence1 sentence2 label1 gold_label".split(), mnli),
    "QNLI": (["index", "question", "sentence", "label"], qnli),
    "RTE": (_PAIR_HEAD.split(), rte),
    "WNLI": (_PAIR_HEAD.split(), wnli),
}


def write(path: Path, lines: Sequence[str]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8", newline="\n")


def write_tsv(path: Path, header: list[str], rows: list[list[object]]) -> None:
    write(path, ["\t".join(map(str, row)) for row in ([header] if header else []) + rows])


def main(folder: Path) -> None:
    for name, (header, row) in GLUE.items():
        write_tsv(folder / "glue" / name / "train.tsv", header, [row(index) for index in range(TRAIN_ROWS)])
        if name != "MNLI":
            write_tsv(folder / "glue" / name / "dev.tsv", header, [row(index) for index in range(DEV_ROWS)])
    header = f"{_MNLI_HEAD} sentence1 sentence2 label1 label2 label3 label4 label5 gold_label".split()
    for split in ("dev_matched", "dev_mismatched"):
        write_tsv(
            folder / "glue" / "MNLI" / f"{split}.tsv", header, [mnli(index, 5) for index in range(DEV_ROWS)]
        )
    for split, count in (("train", TRAIN_ROWS), ("testa", DEV_ROWS), ("testb", DEV_ROWS)):
        lines = ["-DOCSTART- -X- O O", ""]
        for _ in range(count):
            lines += [f"{word} X O {tag}" for word, tag in news()] + [""]
        write(folder / "conll2003" / f"eng.{split}", lines)
    write(folder / "lm1b" / "sentences.txt", [corpus_line() for _ in range(700)])
    numbers = {"TRAIN_FILE": range(1, TRAIN_ROWS + 1), "TEST_FILE_FULL": range(8001, 8001 + DEV_ROWS)}
    for name, ids in numbers.items():
        write(folder / "semeval2010" / f"{name}.TXT", [line for number in ids for line in semeval(number)])


if __name__ == "__main__":
    main(Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parent)
