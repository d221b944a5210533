"""GLUE, CoNLL and corpus files, good and bad, and the splits drawn from them."""

import codecs
import filecmp
import gzip
import runpy
import shutil

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from pipeline.errors import PipelineError
from pipeline.fetch.sources import sources
from pipeline.jobs.manifest import read_manifest
from pipeline.locations import SAMPLE_DATA
from pipeline.read.conll import read_conll
from pipeline.read.corpus import read_sentences
from pipeline.read.glue import read_glue
from pipeline.read.lines import Rejected, read_lines
from pipeline.score.metrics import entities
from pipeline.shard.store import stream_rows
from pipeline.tasks import GLUE_FILES, TASKS
from tests.support import build_all, plan_for


def content(rows):
    return [row if isinstance(row, Rejected) else (row["text"], row["label"]) for row in rows]


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return path


def read_job(data, **config):
    (folder,) = build_all([plan_for(config).domains["text"].rows(data)])
    return folder


def texts(folder, split):
    return [tuple(row["text"]) for row in stream_rows([folder / f"{split}.arrow"])]


@pytest.mark.parametrize("task", GLUE_FILES)
def test_real_glue_has_its_published_rows(task, real_data):
    for split, source in sources(task).items():
        (file,) = source.find(real_data)
        rows = list(read_glue(file, TASKS[task]))
        assert not [row for row in rows if isinstance(row, Rejected)]
        with (gzip.open if file.suffix == ".gz" else open)(file, "rb") as lines:
            assert len(rows) == sum(1 for _ in lines) - (task != "cola")
        # A data folder may hold a part of the largest files.
        if task != "qqp" and (task, split) not in [("mnli", "train"), ("qnli", "train")]:
            assert len(rows) == TASKS[task].published[split]


@pytest.mark.parametrize(
    ("split", "counts"),
    [("train", (14041, 203621, 23499)), ("testa", (3250, 51362, 5942)), ("testb", (3453, 46435, 5648))],
)
def test_real_conll_has_its_published_counts(split, counts, real_data):
    task = TASKS["conll"]
    tags = [
        [task.labels[tag] for tag in row["label"]]
        for row in read_conll(*sources("conll")[split].find(real_data), task)
    ]
    assert (len(tags), sum(map(len, tags)), sum(len(entities(row)) for row in tags)) == counts
    assert sum(tag.startswith("B-") for row in tags for tag in row) == counts[2]


def test_full_only_at_the_published_sizes(real_data, workdir):
    def grade(task, **text):
        return read_manifest(read_job(task, preset="paper", data_dir=str(real_data), text=text))["data"]

    assert grade("rte") == grade("conll") == "full"
    assert grade("rte", train_rows=2000) == grade("rte", eval_rows=276) == "subset"
    for split, source in sources("wnli").items():
        lines = [line for _, line in read_lines(*source.find(real_data))]
        lines[1] += "?" * (split == "train")
        write(workdir / f"data/glue/WNLI/{split}.tsv", "\n".join(lines))
    assert read_manifest(read_job("wnli", preset="paper", data_dir="data"))["data"] == "subset"


# The hub's label ids, which for WNLI are the reverse of RTE's and QNLI's.
HUB_IDS = {"0": 0, "1": 1, "entailment": 0, "not_entailment": 1, "neutral": 1, "contradiction": 2}


@pytest.mark.parametrize("task", GLUE_FILES)
def test_tsv_gzip_crlf_and_parquet_agree(task, tmp_path):
    files = GLUE_FILES[task]
    tsv = SAMPLE_DATA / "glue" / files.folder / "train.tsv"
    frame = pd.read_csv(tsv, sep="\t", dtype=str, header=None if task == "cola" else 0)
    labels = frame[files.label].astype("float32") if task == "stsb" else frame[files.label].map(HUB_IDS)
    hub = {name: frame[column] for name, column in zip(files.hub_text, files.text, strict=True)}
    pd.DataFrame({**hub, "label": labels}).to_parquet(tmp_path / "train.parquet")
    expected = content(read_glue(tsv, TASKS[task]))
    assert len(expected) == 220
    assert [row[0][-1] for row in expected] == frame[files.text[-1]].str.strip().tolist()
    for other in (
        tmp_path / "train.parquet",
        write(tmp_path / "train.tsv.gz", gzip.compress(tsv.read_bytes())),
        write(tmp_path / "train.tsv", tsv.read_bytes().replace(b"\n", b"\r\n")),
    ):
        assert content(read_glue(other, TASKS[task])) == expected


def test_quotes_and_null_are_literal(tmp_path):
    sentences = ['"it opens', "in between", 'it closes"', "null"]
    file = write(tmp_path / "a.tsv", "sentence\tlabel\n" + "".join(f"{text}\t1\n" for text in sentences))
    assert [row["text"][0] for row in read_glue(file, TASKS["sst2"])] == sentences


def test_bad_rows_are_rejected_with_file_line_and_value(tmp_path):
    lines = [
        b"id\tqid1\tqid2\tquestion1\tquestion2\tis_duplicate",
        b"1\t2\t3\ta\tb\t1",
        b"a\tb\t0",
        b"1\t2\t3\t \tb\t1",
    ]
    lines += [b"1\t2\t3\ta\tb\tyes", b"", b"1\t2\t3\tcaf\xe9\tb\t0", b"1\t2\t3\tc\td\t0"]
    file = write(tmp_path / "a.tsv", codecs.BOM_UTF8 + b"\n".join(lines))
    first, *rejected, last = content(read_glue(file, TASKS["qqp"]))
    assert (first, last) == ((["a", "b"], [1]), (["c", "d"], [0]))
    assert [row.source for row in rejected] == [f"{file}:{line}" for line in range(3, 8)]
    reasons = [
        "3 tab-separated fields where 6",
        "first sentence is blank",
        "'yes'; expected one of 0, 1",
        "blank",
        "UTF-8",
    ]
    assert all(reason in row.reason for reason, row in zip(reasons, rejected, strict=True))


@pytest.mark.parametrize("score", ["nan", "7", "3,5", ""])
def test_a_bad_score_is_rejected(score, tmp_path):
    (row,) = read_glue(
        write(tmp_path / "a.tsv", f"sentence1\tsentence2\tscore\na\tb\t{score}\n"), TASKS["stsb"]
    )
    assert repr(score) in row.reason


def test_the_hubs_unlabelled_rows_are_rejected(tmp_path):
    pq.write_table(pa.table({"sentence": ["a"], "label": [-1]}), tmp_path / "a.parquet")
    (row,) = read_glue(tmp_path / "a.parquet", TASKS["sst2"])
    assert "unknown label -1" in row.reason


@pytest.mark.parametrize(
    ("name", "data", "message"),
    [
        ("a.tsv", b"text\tlabel\na\t1\n", "no column 'sentence'. Its columns are 'text', 'label'"),
        ("a.tsv", gzip.compress(b"sentence\tlabel\n", mtime=0), "no text file"),
        ("a.tsv.gz", gzip.compress(b"sentence\tlabel\n" + b"a\t1\n" * 99)[:-12], "intact copy"),
        ("a.parquet", b"not parquet", "intact copy"),
    ],
)
def test_an_unreadable_file_is_named(name, data, message, tmp_path):
    with pytest.raises(PipelineError, match=message) as error:
        list(read_glue(write(tmp_path / name, data), TASKS["sst2"]))
    assert name in str(error.value)


def test_iob1_iob2_and_parquet_agree(tmp_path):
    words = ["Jane", "Roe", "left", "Oslo", "Lima"]

    def columns(name, tags):
        lines = [f"{word} X O {tag}" for word, tag in zip(words, tags.split(), strict=True)]
        return write(tmp_path / name, "\n".join(["-DOCSTART- -X- O O", "", *lines]))

    pq.write_table(pa.table({"tokens": [words], "ner_tags": [[1, 2, 0, 5, 5]]}), tmp_path / "a.parquet")
    files = (
        columns("one", "I-PER I-PER O I-LOC B-LOC"),
        columns("two", "B-PER I-PER O B-LOC B-LOC"),
        tmp_path / "a.parquet",
    )
    for file in files:
        (row,) = read_conll(file, TASKS["conll"])
        assert (row["tokens"], row["label"]) == (words, [1, 2, 0, 5, 5])


def test_a_bad_conll_line_rejects_its_sentence_alone(tmp_path):
    file = write(tmp_path / "eng", "a X O O\nb O\n\nc X O I-DOG\n\nd X O I-LOC\n")
    short, unknown, good = read_conll(file, TASKS["conll"])
    assert short.source == f"{file}:2" and "2 fields where 4" in short.reason
    assert unknown.source == f"{file}:4" and "'I-DOG'" in unknown.reason
    assert good["tokens"] == ["d"]


def test_corpus_formats_agree(tmp_path):
    pq.write_table(pa.table({"text": ["One  two .", "Three ."]}), tmp_path / "a.parquet")
    for file in (tmp_path / "a.parquet", write(tmp_path / "a.gz", gzip.compress(b"One  two .\n\nThree .\n"))):
        assert [row["text"] for row in read_sentences(file)] == [["One two ."], ["Three ."]]


def test_a_corpus_is_every_visible_file_once(tmp_path):
    for name in ("a.txt", "a.txt.gz", "more/b.gz", "README.md", ".cache/a.metadata"):
        write(tmp_path / "lm1b" / name, "")
    assert sources("lm1b")["corpus"].find(tmp_path) == [tmp_path / "lm1b/a.txt", tmp_path / "lm1b/more/b.gz"]


def sst2_folder(folder, train, dev="good\t1\nbad\t0\n"):
    write(folder / "glue/SST-2/train.tsv", f"sentence\tlabel\n{train}")
    write(folder / "glue/SST-2/dev.tsv", f"sentence\tlabel\n{dev}")
    return str(folder)


def test_draws_are_nested_and_keep_copies_on_one_side(workdir):
    data = sst2_folder(workdir / "data", "".join(f"row {index % 100}\t1\n" for index in range(300)))
    small, large = (read_job("sst2", data_dir=data, text={"train_rows": rows}) for rows in (30, 1000))
    assert len(texts(small, "train")) == 30 and set(texts(small, "train")) < set(texts(large, "train"))
    assert texts(small, "valid") == texts(large, "valid")
    assert not set(texts(large, "train")) & set(texts(large, "valid"))
    assert len(texts(large, "train")) + len(texts(large, "valid")) == 300
    assert read_manifest(large)["data"] == "subset"


def test_a_blank_row_is_named_and_counted(workdir, caplog):
    folder = read_job("sst2", data_dir=sst2_folder(workdir / "data", "good\t1\n\t1\nbad\t0\n"))
    assert "train.tsv:3: the text is blank" in caplog.text
    assert pd.read_csv(folder / "rejected.csv").values.tolist() == [
        ["train", "data/glue/SST-2/train.tsv:3", "the text is blank"]
    ]
    counts = read_manifest(folder)["counts"]
    assert (counts["train"], counts["valid"]) == ({"kept": 1, "rejected": 1}, {"kept": 1, "rejected": 0})


def test_a_file_of_mostly_unknown_labels_stops_the_run(workdir):
    data = sst2_folder(
        workdir / "data", "".join(f"row {n}\t{'1' if n % 2 else 'negative'}\n" for n in range(40))
    )
    with pytest.raises(
        PipelineError, match=r"(?s)20 of the 40 rows .*max_rejected.*train.tsv:2: unknown label 'negative'"
    ):
        read_job("sst2", data_dir=data)
    assert (
        read_manifest(read_job("sst2", data_dir=data, max_rejected=0.6))["counts"]["train"]["rejected"] == 20
    )


def test_copies_of_the_sample_stay_marked(workdir):
    shutil.copytree(SAMPLE_DATA, workdir / "edited")
    for file in (workdir / "edited/glue/SST-2").iterdir():
        write(file, file.read_text() + "one more\t1\n")
    for file in (SAMPLE_DATA / "glue/SST-2").iterdir():
        write(workdir / f"unmarked/glue/SST-2/{file.name}.gz", gzip.compress(file.read_bytes()))
    assert {read_manifest(read_job("sst2", data_dir=name))["data"] for name in ("edited", "unmarked")} == {
        "sample"
    }


def test_the_sample_is_small_and_is_what_its_generator_writes(tmp_path):
    runpy.run_path(str(SAMPLE_DATA / "generate.py"))["main"](tmp_path)
    written = [file.relative_to(tmp_path) for file in tmp_path.rglob("*") if file.is_file()]
    assert len(written) == 25
    assert all(filecmp.cmp(tmp_path / file, SAMPLE_DATA / file, shallow=False) for file in written)
    assert sum(file.stat().st_size for file in SAMPLE_DATA.rglob("*") if file.is_file()) < 500_000
