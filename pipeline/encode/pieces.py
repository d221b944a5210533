"""The pieces job: tokenise a data set once for all the runs that share a tokenizer."""

from functools import cache, partial
from pathlib import Path
from typing import Any

from tokenizers import Tokenizer

from pipeline.domain import domain_named, domain_of
from pipeline.encode.alignment import Sentence, Template, lay_out, mark, truncate, windows
from pipeline.errors import PipelineError
from pipeline.jobs.job import Job
from pipeline.jobs.manifest import read_manifest
from pipeline.jobs.process import log
from pipeline.read.lines import Row
from pipeline.read.rejections import recorded, refuse_if_mostly_bad
from pipeline.shard.records import PIECES
from pipeline.shard.store import ShardWriter, stream_rows
from pipeline.specs.preparing import PiecesSpec, RowsSpec

# What stands around e1 and around e2, as in "Enriching Pre-trained Language Model with Entity Information
# for Relation Classification".
_MARKERS = ("$", "#")


class PieceCutter:
    """Turns a graph record into a pieces record."""

    def __init__(
        self,
        folder: Path,
        unknown: int,
        max_pieces: int,
        use_windows: bool,
        markers: bool = False,
        heavy_only: bool = False,
    ) -> None:
        self._tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        self._tokenizer.no_padding()
        self._tokenizer.no_truncation()
        self._template = cache(partial(Template.of, self._tokenizer))
        self._unknown, self._max_pieces, self._use_windows = unknown, max_pieces, use_windows
        self._markers = _MARKERS if markers else ()
        self._heavy_only, self.truncated = heavy_only, 0

    def cut(self, graph: Row) -> Row:
        sentences = self._sentences(graph)
        if not self._heavy_only:
            return self._laid_out(sentences)
        # Hydrogens come last. They get empty ranges, like words that are cut off.
        ((ids, ranges),) = sentences
        heavy = sum(element > 1 for element in graph["node_label"]) or len(ids)
        pieces, none = self._laid_out([Sentence(ids[:heavy], ranges[:heavy])]), [0] * (len(ids) - heavy)
        return pieces | {end: pieces[end] + none for end in ("piece_start", "piece_stop")}

    def _laid_out(self, sentences: list[Sentence]) -> Row:
        template = self._template(len(sentences))
        room = self._max_pieces - template.specials
        if self._use_windows:
            (sentence,) = sentences
            return lay_out([[window] for window in windows(sentence, room, len(self._markers))], template)
        self.truncated += sum(len(sentence.ids) for sentence in sentences) > room
        return lay_out([truncate(sentences, room)], template)

    def _sentences(self, graph: Row) -> list[Sentence]:
        sentences = domain_of(graph).sentences(graph, self._tokenizer, self._unknown)
        for entity, marker in enumerate(self._markers):
            span = graph["mention_start"][entity], graph["mention_stop"][entity]
            sentences[0] = mark(
                sentences[0], span, self._tokenizer.encode(marker, add_special_tokens=False).ids
            )
        return sentences


def cut_pieces(job: Job, out: Path) -> dict[str, Any]:
    """Also totals the rows that were read, kept, rejected and truncated on the way here."""
    spec, tokenizer = PiecesSpec.of(job), read_manifest(job.input("tokenizer"))
    max_pieces = min(spec.max_pieces, tokenizer["max_pieces"])
    manifests = [read_manifest(folder) for folder in job.inputs("shards")]
    parsed = [manifest["counts"] for manifest in manifests]
    rows = read_manifest(job.input("rows"))
    source = RowsSpec.parse(rows["settings"])
    # Only here do the parsing jobs' rejections come together.
    name, usable = source.data, sum(count["kept"] for shard in parsed for count in shard.values())
    unparsed = [row for folder in job.inputs("shards") for row in recorded(folder)]
    refuse_if_mostly_bad(name, usable, unparsed, job.options["max_rejected"])
    given = sum(manifest.get("given_coordinates", 0) for manifest in manifests) > usable / 2
    columns = [*domain_named(source.domain).piece_columns, "node_label"]
    if spec.markers:
        columns = [*columns, "mention_start", "mention_stop"]
    counts, total, unknown = {}, 0, 0
    for split, read in rows["counts"].items():
        cutter = PieceCutter(
            job.input("tokenizer") / "encoder",
            tokenizer["unknown_id"],
            max_pieces,
            spec.windows,
            spec.markers,
            spec.implicit_hydrogens and not given,
        )
        shards = [folder / f"{split}.arrow" for folder in job.inputs("shards")]
        with ShardWriter(out / f"{split}.arrow", PIECES, pad_id=tokenizer["pad_id"]) as writer:
            for graph in stream_rows(shards, columns):
                pieces = cutter.cut(graph)
                writer.add(pieces)
                total += len(pieces["piece_ids"])
                unknown += pieces["piece_ids"].count(tokenizer["unknown_id"])
        if not writer.rows:
            refuse_if_mostly_bad(f"the {split} split of {name}", 0, unparsed, job.options["max_rejected"])
        if cutter.truncated:
            log.warning("%d row(s) of %s are cut to %d pieces", cutter.truncated, split, max_pieces)
        counts[split] = {
            "read": read["kept"] + read["rejected"],
            "kept": writer.rows,
            "rejected": read["rejected"] + sum(shard[split]["rejected"] for shard in parsed),
            "truncated": cutter.truncated,
        }
    if unknown > total / 2:
        raise PipelineError(
            f"{unknown / total:.0%} of the pieces are unknown to the tokenizer in {job.input('tokenizer')}. "
            "Choose an encoder that was made for this kind of data."
        )
    if unknown > total / 20:
        log.warning(
            "%.0f%% of the pieces are unknown to the encoder, which was made for other data",
            100 * unknown / total,
        )
    return {
        "counts": counts,
        "max_pieces": max_pieces,
        "unknown_share": unknown / total,
        **({"given_coordinates": given} if spec.implicit_hydrogens else {}),
        **{key: rows.get(key) for key in ("note", "shared", "definition")},
    }
