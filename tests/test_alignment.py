"""From text to words, from words to pieces, and what happens at the encoder's length limit."""

import pandas as pd
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from tokenizers import Tokenizer

from pipeline.batch.examples import Examples
from pipeline.encode.alignment import Sentence, align, truncate, windows
from pipeline.encode.pieces import PieceCutter
from pipeline.jobs.manifest import read_manifest
from pipeline.model.encoder import Encoder
from pipeline.parse.text import MAX_CHARACTERS, TextParser
from pipeline.read.lines import clean_text
from tests.support import build_all, make_roberta, plan_for


@pytest.fixture(scope="module")
def parse(spacy_pipeline):
    parser = TextParser(spacy_pipeline)
    return lambda *texts: next(
        parser.parse([{"source": "a:1", "text": [clean_text(text) for text in texts]}])
    )


@pytest.fixture(scope="module")
def pieces_by_word(parse, tiny_encoder):
    tokenizer = Tokenizer.from_file(str(tiny_encoder / "tokenizer.json"))
    cutter = PieceCutter(tiny_encoder, tokenizer.token_to_id("[UNK]"), 128, use_windows=False)

    def cut(*texts):
        graph = parse(*texts)
        row = cutter.cut(graph)
        names = [tokenizer.id_to_token(piece) for piece in row["piece_ids"]]
        ranges = zip(graph["nodes"], row["piece_start"], row["piece_stop"], strict=True)
        return [(word, " ".join(names[start:stop])) for word, start, stop in ranges]

    return cut


def test_words_and_pieces_cut_in_different_places(pieces_by_word):
    assert pieces_by_word("I can’t.") == [("I", "i"), ("ca", "can"), ("n’t", "can ’ t"), (".", ".")]
    assert pieces_by_word("cannot") == [("can", "cannot"), ("not", "cannot")]
    assert pieces_by_word("gonna sell") == [("gon", "gonna"), ("na", "gonna"), ("sell", "sell")]


def test_a_dropped_word_and_a_double_space_shift_nothing(pieces_by_word):
    assert pieces_by_word("the \ufffd  boat \ufffd", "a lamp") == [
        *[("the", "the"), ("\ufffd", "[UNK]"), ("boat", "boat"), ("\ufffd", "[UNK]")],
        *[("a", "a"), ("lamp", "lamp")],
    ]


def test_a_pair_is_the_tokenizers_own_input_and_two_components(parse, tiny_encoder):
    texts = "The pilot sold the boat.", "Who sold xyz?"
    graph = parse(*texts)
    row = PieceCutter(tiny_encoder, 1, 128, use_windows=False).cut(graph)
    expected = Tokenizer.from_file(str(tiny_encoder / "tokenizer.json")).encode(*texts)
    assert (row["piece_ids"], row["piece_types"]) == (expected.ids, expected.type_ids)
    component = graph["component"]
    assert component == [0] * 6 + [1] * 4
    assert all(
        component[a] == component[b] for a, b in zip(graph["edge_source"], graph["edge_target"], strict=True)
    )
    assert [graph["nodes"][head] for head in graph["arc_head"][:3]] == ["pilot", "sold", "sold"]


@pytest.fixture(scope="module")
def roberta(tmp_path_factory):
    folder = make_roberta(tmp_path_factory.mktemp("roberta"))
    return Tokenizer.from_file(str(folder / "tokenizer.json")), PieceCutter(folder, 3, 512, use_windows=False)


@given(
    st.lists(
        st.text("The pilot's 😀é中<>.-", min_size=1, max_size=30).filter(str.strip), min_size=1, max_size=2
    )
)
@settings(derandomize=True, deadline=None)
def test_a_byte_level_tokenizer_gives_each_word_its_pieces(parse, roberta, texts):
    (tokenizer, cutter), graph = roberta, parse(*texts)
    row = cutter.cut(graph)
    assert row["piece_ids"] == tokenizer.encode(*graph["text"]).ids
    for word, start, stop in zip(graph["nodes"], row["piece_start"], row["piece_stop"], strict=True):
        text = tokenizer.decode(row["piece_ids"][start:stop], skip_special_tokens=False).strip()
        assert word in text and " " not in text


def test_two_trees_make_a_forest(parse):
    graph = parse("The pump failed. The flood followed.")
    assert [graph["nodes"][word] for word, head in enumerate(graph["arc_head"]) if word == head] == [
        "failed",
        "followed",
    ]


def test_an_endless_text_is_rejected(parse):
    assert "longer than" in parse("a " * MAX_CHARACTERS).reason


@given(st.lists(st.integers(0, 9), min_size=1, max_size=30), st.integers(1, 12))
@settings(derandomize=True, deadline=None)
def test_every_word_keeps_its_own_pieces_through_windows(piece_counts, room):
    # Word w has the characters 10w to 10w + 9, and its pieces have the id w.
    offsets = [
        (10 * word + at, 10 * word + at + 1) for word, count in enumerate(piece_counts) for at in range(count)
    ]
    words = [(10 * word, 10 * word + 9) for word in range(len(piece_counts))]
    parts = windows(align([start // 10 for start, _ in offsets], offsets, words, unknown=-1), room)
    assert all(len(part.ids) <= room for part in parts)
    found = [part.ids[start:stop] for part in parts for start, stop in part.ranges]
    assert found == [[word] * min(count, room) or [-1] for word, count in enumerate(piece_counts)]


@pytest.mark.parametrize(
    ("lengths", "kept"), [((20, 3), [7, 3]), ((3, 20), [3, 7]), ((9, 8), [5, 5]), ((30,), [10])]
)
def test_the_longer_sentence_is_cut_first(lengths, kept):
    sentences = [Sentence(list(range(n)), [(at, at + 1) for at in range(n)]) for n in lengths]
    assert [sum(stop > start for start, stop in part.ranges) for part in truncate(sentences, 10)] == kept


def test_an_entity_past_the_limit_is_tagged_and_scored(workdir, small_text):
    (workdir / "data/conll2003").mkdir(parents=True)
    for split in ("train", "testa", "testb"):
        (workdir / f"data/conll2003/eng.{split}").write_text(("the X O O\n" * 19 + "Oslo X O I-LOC\n\n") * 16)
    config = {"data_dir": "data", "tasks": ["conll"], "cells": ["none-sae-all"], "text": {"max_pieces": 8}}
    plan = plan_for(small_text, config, {"overrides": {"conll": {"epochs": 15, "head_lr": 0.03}}})
    (run,) = build_all(plan.runs["conll"])
    assert pd.read_parquet(run / "predictions/testb.parquet")["prediction"][0].tolist() == ["O"] * 19 + [
        "B-LOC"
    ]


def test_cut_rows_are_counted_and_lose_only_their_last_words(workdir, small_text, tiny_encoder):
    plan = plan_for(small_text, {"tasks": ["mrpc"], "cells": ["none-sae-all"], "text": {"max_pieces": 11}})
    (run,) = plan.runs["mrpc"]
    build_all([run])
    assert read_manifest(run.job().input("pieces"))["counts"]["dev"] == {
        "read": 20,
        "kept": 20,
        "rejected": 0,
        "truncated": 20,
    }
    batch = Examples.of_job(run.job(), "dev").batch([0, 1])
    assert batch.piece_ids.shape == (2, 11) and batch.sizes.tolist() == [8, 8]
    assert batch.has_next.tolist() == [True, True, True, False] * 4
    assert (batch.edge_index[0] // 4).equal(batch.edge_index[1] // 4)
    assert Encoder.load(tiny_encoder)(batch).shape == (16, 32)


def test_a_words_vector_is_the_mean_of_its_pieces(workdir, small_text, tiny_encoder):
    (run,) = plan_for(
        small_text, {"tasks": ["conll"], "cells": ["none-fm-fm"], "text": {"max_pieces": 8}}
    ).runs["conll"]
    build_all(run.needs())
    examples, encoder = Examples.of_job(run.job(), "train"), Encoder.load(tiny_encoder).eval()
    expected = []
    for row in range(20):
        ids, lengths, starts, stops = (
            examples.pieces.take(column, [row])[0].tolist()
            for column in ("piece_ids", "window_lengths", "piece_start", "piece_stop")
        )
        states = torch.cat(
            [
                encoder.transformer(part[None], part[None, None, None] >= 0)[0][0]
                for part in torch.tensor(ids).split(lengths)
            ]
        )
        expected += [states[start:stop].mean(0) for start, stop in zip(starts, stops, strict=True)]
    batch = examples.batch(range(20))
    assert len(batch.node_pieces) > batch.num_nodes and len(batch.piece_ids) > 20
    torch.testing.assert_close(encoder(batch), torch.stack(expected))
