"""The stages of the workflow. Each writes its artifacts to `results/<stage>/`."""

import hashlib
from dataclasses import dataclass
from functools import cache
from pathlib import Path


@dataclass(frozen=True)
class Stage:
    # `module:function` under `pipeline`. The function takes a Job and a folder, and returns manifest details.
    function: str
    # Part of every hash. Raise it when a change to the code changes the stage's results.
    version: int
    # The modules and packages whose digest a manifest records.
    source: tuple[str, ...]


_INPUTS = ("encode/inputs.py", "encode/cache.py", "shard")
_SCORING = ("score/metrics.py", "score/results.py", "score/baselines.py")
_TRAINING = ("model", "train", "parse/words.py", *_INPUTS)
STAGES = {
    "parsers": Stage("fetch.parser:provide_parser", 1, ("fetch/parser.py",)),
    "encoders": Stage("fetch.encoder:provide_encoder", 1, ("fetch/encoder.py",)),
    "rows": Stage("read.job:read_rows", 1, ("read", "shard", "tasks.py", "elements.py", "parse/identity.py")),
    "shards": Stage("parse.job:parse_shard", 1, ("parse", "shard", "elements.py")),
    "pieces": Stage(
        "encode.pieces:cut_pieces", 1, ("encode/pieces.py", "encode/alignment.py", "encode/morgan.py")
    ),
    "vocabularies": Stage(
        "encode.vocabulary:build_vocabulary", 1, ("encode/vocabulary.py", "encode/morgan.py")
    ),
    "molbert": Stage("train.molbert:pretrain_molbert", 1, _TRAINING),
    "baselines": Stage("score.baselines:fit_baseline", 1, (*_SCORING, "model/targets.py")),
    "encoded": Stage("encode.job:encode_task", 1, ("encode/job.py", "model/encoder.py", *_INPUTS)),
    "pretrained": Stage("train.pretrain:pretrain", 1, _TRAINING),
    "runs": Stage("train.finetune:finetune", 1, (*_TRAINING, *_SCORING, "tasks.py")),
    "vectors": Stage("fetch.vectors:provide_vectors", 1, ("fetch/vectors.py", "fcm/vectors.py")),
    "wordnet": Stage("fetch.wordnet:provide_wordnet", 1, ("fetch/wordnet.py",)),
    "tunings": Stage("fcm.tuning:tune_fcm", 1, ("fcm", *_SCORING, "model/dropout.py", "model/weights.py")),
    "fcm": Stage("fcm.job:fit_fcm", 1, ("fcm", *_TRAINING, *_SCORING, "tasks.py")),
}
TABLE_SOURCE = (
    "tables",
    "report",
    "report/page.html",
    "score/intervals.py",
    "score/resampling.py",
    "tasks.py",
    "cells.py",
    "controls.py",
)


def source_files(names: tuple[str, ...]) -> list[Path]:
    paths = (Path(__file__).resolve().parent.parent / name for name in names)
    return [file for path in paths for file in (sorted(path.glob("*.py")) if path.is_dir() else [path])]


@cache
def source_digest(names: tuple[str, ...]) -> str:
    return hashlib.sha256(b"".join(file.read_bytes() for file in source_files(names))).hexdigest()[:16]


def code_digest(stage: str) -> str:
    return source_digest(STAGES[stage].source)
