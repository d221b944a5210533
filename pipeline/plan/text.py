"""The text side's reader, parser and encoder."""

from functools import partial
from pathlib import Path

from pipeline.plan.artifact import Artifact
from pipeline.plan.domain import DomainPlan
from pipeline.plan.files import model_files, model_location
from pipeline.tasks import OWN_CORPORA, TASKS


class TextPlan(DomainPlan):
    name = "text"

    @property
    def corpus(self) -> str:
        return OWN_CORPORA["text"] if self.settings.text.corpus else "lm1b"

    def encoder(self) -> Artifact:
        name, random = model_location(self.settings.encoder), self.settings.text.random_encoder
        label = Path(name).name + (".random" if random else "")
        return Artifact("encoders", label, {"name": name, "random": random}, files=partial(model_files, name))

    def parser(self) -> Artifact:
        name = model_location(self.settings.text.parser)
        return Artifact("parsers", Path(name).name, {"name": name}, files=partial(model_files, name))

    def rows(self, data: str) -> Artifact:
        text = self.settings.text
        if data in self.settings.custom:
            return self.custom_rows(data)
        if data == self.corpus:
            sizes = text.pretrain.model_dump(include={"train_rows", "valid_rows"})
            if text.corpus:
                return self.own_corpus_rows(data, text.corpus, text.corpus_column, sizes)
        else:
            sizes = text.model_dump(include={"train_rows", "eval_rows"})
            if TASKS[data].valid_split not in TASKS[data].published:
                section = self.settings.relations if self._is_relation(data) else text
                sizes["held_out_rows"] = section.held_out_rows
        return Artifact(
            "rows",
            data,
            {"domain": self.name, "data": data, "data_dir": self.folder.identity, **sizes},
            options=self.tolerance,
            files=partial(self.folder.files, data),
        )

    def shards(self, data: str) -> list[Artifact]:
        settings = {"domain": self.name, **({"mentions": True} if self._is_relation(data) else {})}
        rows = self.rows(data)
        return self.scatter(
            data, rows, settings, {} if rows.settings.get("trees") else {"parser": [self.parser()]}
        )

    def _is_relation(self, data: str) -> bool:
        return data != self.corpus and self.settings.task(data).kind == "relation"

    def pieces(self, data: str, shards: list[Artifact]) -> Artifact:
        needs_every_word = data == self.corpus or self.settings.task(data).kind in ("tagging", "relation")
        settings = {"max_pieces": self.settings.text.max_pieces, "windows": needs_every_word}
        upstream = {"rows": shards[0].upstream["rows"], "shards": shards, "tokenizer": [self.encoder()]}
        return Artifact("pieces", data, settings, upstream, options=self.tolerance)
