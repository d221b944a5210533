"""The vocabulary job: count a corpus's Morgan identifiers and save a transformers tokenizer for them."""

from collections import Counter
from pathlib import Path
from typing import Any

from tokenizers import Tokenizer, models, pre_tokenizers, processors
from transformers import PreTrainedTokenizerFast

from pipeline.encode.morgan import COLUMNS, SPECIAL_TOKENS, token
from pipeline.jobs.job import Job
from pipeline.shard.store import stream_rows
from pipeline.specs.preparing import VocabularySpec


def build_vocabulary(job: Job, out: Path) -> dict[str, Any]:
    spec = VocabularySpec.of(job)
    coarse: Counter[int] = Counter()
    fine: Counter[int] = Counter()
    for graph in stream_rows([folder / "train.arrow" for folder in job.inputs("shards")], COLUMNS):
        coarse.update(graph["morgan_0"])
        fine.update(graph["morgan_1"])
    tokens = [
        *SPECIAL_TOKENS.values(),
        *(token(0, identifier) for identifier in sorted(coarse)),
        *(token(1, identifier) for identifier in sorted(fine) if fine[identifier] >= spec.min_count),
    ]
    ids = {name: index for index, name in enumerate(tokens)}
    first, last = SPECIAL_TOKENS["cls"], SPECIAL_TOKENS["sep"]
    tokenizer = Tokenizer(models.WordLevel(ids, unk_token=SPECIAL_TOKENS["unk"]))
    tokenizer.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    tokenizer.post_processor = processors.TemplateProcessing(
        single=f"{first} $A {last}", special_tokens=[(first, ids[first]), (last, ids[last])]
    )
    PreTrainedTokenizerFast(
        tokenizer_object=tokenizer,
        model_max_length=spec.max_pieces,
        **{f"{role}_token": name for role, name in SPECIAL_TOKENS.items()},
    ).save_pretrained(out / "encoder")
    return {
        "size": len(tokens),
        "max_pieces": spec.max_pieces,
        "unknown_id": ids[SPECIAL_TOKENS["unk"]],
        "pad_id": ids[SPECIAL_TOKENS["pad"]],
    }
