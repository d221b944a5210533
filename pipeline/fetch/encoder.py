"""Provide an encoder from the hub or a folder, as a transformers folder inside the results.

The copy pins the weights, and lets compute jobs work without a network.
"""

from pathlib import Path
from typing import Any

import torch

from pipeline.errors import PipelineError
from pipeline.jobs.job import Job
from pipeline.model.encoder import transformers_library
from pipeline.specs.preparing import EncoderSpec


def provide_encoder(job: Job, out: Path) -> dict[str, Any]:
    spec = EncoderSpec.of(job)
    name, random = spec.name, spec.random
    with transformers_library() as transformers:
        torch.manual_seed(0)
        try:
            tokenizer = transformers.AutoTokenizer.from_pretrained(name)
            if random:
                model, missing = (
                    transformers.AutoModel.from_config(transformers.AutoConfig.from_pretrained(name)),
                    [],
                )
            else:
                model, report = transformers.AutoModel.from_pretrained(
                    name,
                    dtype=torch.float32,
                    use_safetensors=True,
                    output_loading_info=True,
                    use_kernels=False,
                )
                missing = sorted(key for key in report["missing_keys"] if not key.startswith("pooler."))
        except Exception as error:  # The hub, safetensors and transformers share no narrower base class.
            raise PipelineError(
                f"cannot load the encoder {name!r}: {str(error).splitlines()[0]}\n"
                "Give a hub name, or a folder with config.json, model.safetensors and the tokenizer's files. "
                "Without a network, download that folder elsewhere and give its path."
            ) from None
    if missing:
        raise PipelineError(
            f"the encoder {name!r} has no weights for {missing[0]} and {len(missing) - 1} more, which would "
            "start at random. Give a complete checkpoint."
        )
    if model.config.is_encoder_decoder:
        raise PipelineError(
            f"{name!r} is an encoder-decoder model. Give an encoder, such as BERT or RoBERTa."
        )
    if (
        not tokenizer.is_fast
        or len(tokenizer) <= len(tokenizer.all_special_ids)
        or tokenizer.unk_token_id is None
    ):
        raise PipelineError(
            f"the encoder {name!r} needs a tokenizer with a vocabulary, offsets and an unknown token. "
            "Save its tokenizer.json beside the weights."
        )
    model.save_pretrained(out / "encoder")
    tokenizer.save_pretrained(out / "encoder")
    return {"width": model.config.hidden_size, **tokenizer_details(tokenizer, _positions(model))}


def tokenizer_details(tokenizer: Any, positions: int) -> dict[str, int]:
    """What the pieces job must know, so that it need not import transformers."""
    return {
        "max_pieces": min(positions, tokenizer.model_max_length),
        "unknown_id": tokenizer.unk_token_id,
        "pad_id": tokenizer.pad_token_id or 0,
    }


def _positions(model: Any) -> int:
    # RoBERTa numbers its positions from just above the padding id.
    padding = getattr(getattr(model, "embeddings", None), "padding_idx", None)
    return getattr(model.config, "max_position_embeddings", 512) - (0 if padding is None else padding + 1)
