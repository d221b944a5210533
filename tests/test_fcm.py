"""FCM against the paper's equations and the official scorer, and its runs from sample to table."""

import json
import re
import shutil

import numpy as np
import pandas as pd
import pytest
import torch

from pipeline.fcm.adagrad import AdaGrad
from pipeline.fcm.factors import Featuriser, factor_fields
from pipeline.fcm.model import Fcm, FcmShape
from pipeline.jobs.manifest import read_manifest
from pipeline.lexicon import templates
from pipeline.lexicon.templates import Sentence, Template, template_names, word_features
from pipeline.locations import SAMPLE_DATA
from pipeline.score.metrics import relation_f1
from pipeline.tables.write import write_table
from tests.support import build_all, plan_for

#  made ─┬─ pump (h1) ─┬─ The
#        │             └─ old
#        ├─ was
#        ├─ from ── metal (h2) ── scrap
#        └─ .
PUMP = Sentence(
    ["The", "old", "pump", "was", "made", "from", "scrap", "metal", "."], [2, 2, 4, 4, 4, 4, 7, 5, 4], 2, 7
)


def having(sentence, feature_set="dep"):
    found = {}
    for position, feature in word_features(sentence, template_names(feature_set)):
        found.setdefault(feature, []).append(sentence.words[position])
    return found


@pytest.mark.parametrize(
    ("template", "words"),
    {
        #           The old pump was made from scrap metal .
        "head1": "          pump                            ",
        "head2": "                                   metal  ",
        "before1": "    old                                 ",
        "after1": "              was                        ",
        "before2": "                           scrap        ",
        "after2": "                                        .",
        "between": "             was made from scrap        ",
        "path": "                    made from              ",
    }.items(),
)
def test_each_template(template, words):
    assert having(PUMP)[template] == words.split()


def test_types_cross_the_templates_that_the_paper_crosses():
    found = having(Sentence(PUMP.words, PUMP.heads, 2, 7, ["artifact", "substance"]))
    crossed = {
        f"{name}&{kind}": found[name]
        for name in ("head1", "head2", "between", "path")
        for kind in ("type1=artifact", "type2=substance")
    }
    assert found == having(PUMP) | crossed
    assert set(having(PUMP)) - set(having(PUMP, "none")) == {"path"}


def test_edges_of_the_sentence_turned_entities_and_forests():
    #  pump ← failed      flood ← followed     two trees; e2 comes first, as the first word
    forest = Sentence(["pump", "failed", "followed", "flood"], [1, 1, 2, 2], 3, 0)
    found = having(forest)
    assert found["path"] == found["between"] == ["failed", "followed"]
    assert "before2" not in found and "after1" not in found
    assert Sentence("abc", [1, 2, 2], 0, 1).path() == set()


def test_a_new_template_gives_new_runs(monkeypatch):
    before = plan_for({"tasks": ["semeval"]}).runs["semeval"]
    monkeypatch.setattr(templates, "TEMPLATES", (*templates.TEMPLATES, Template("first", lambda s: [0])))
    assert having(PUMP)["first"] == ["The"]
    assert not {run.key for run in before} & {
        run.key for run in plan_for({"tasks": ["semeval"]}).runs["semeval"]
    }


def random_case(roles, hidden, sparse=False):
    """Twenty sentences, so that a feature fills several tiles. Returns the model and all that it is given."""
    random = np.random.default_rng(0)
    graphs = []
    for size in random.integers(2, 9, 20):
        heads = [0, *(int(random.integers(word)) for word in range(1, size))]
        graphs.append(
            {
                "nodes": ["w"] * size,
                "arc_head": heads,
                "mention_head": random.permutation(size)[:2].tolist(),
                "mention_type": random.choice(["A", "B", "C"], 2).tolist(),
            }
        )
    featuriser = Featuriser(
        {"features": "dep+ner", "templates": template_names("dep"), "factor_words": roles}, None
    )
    featuriser.learn(graphs)
    batch = {
        key: torch.from_numpy(value)
        for key, value in factor_fields([featuriser.factors(graph) for graph in graphs]).items()
    }
    torch.manual_seed(0)
    model = Fcm(FcmShape(len(featuriser.names), 5, 6, len(roles), hidden), sparse).double()
    torch.nn.init.normal_(model.T, std=0.3)
    return model, graphs, featuriser.names, batch, torch.randn(int(batch["sizes"].sum()), 6).double()


def sentence_embedding(model, graph, names, e):
    """e_x = Σ_f g_f ⊗ h_f, with every word as a factor and the outer products written out."""
    sentence = Sentence(graph["nodes"], graph["arc_head"], *graph["mention_head"], graph["mention_type"])
    g = torch.zeros(len(e), len(names)).double()
    for position, name in word_features(sentence, template_names("dep")):
        g[position, names.index(name)] = 1
    h = e
    if model.W is not None:
        previous = torch.cat([0 * e[:1], e[:-1]])
        h = torch.tanh(previous @ model.W[0] + e @ model.W[1] + e[graph["arc_head"]] @ model.W[2])
    return sum(torch.outer(g_f, h_f) for g_f, h_f in zip(g, h, strict=True))


@pytest.mark.parametrize("sparse", [False, True])
@pytest.mark.parametrize(("roles", "hidden"), [(["word"], None), (["previous", "word", "head"], 4)])
def test_scores_gradient_and_shares_are_the_papers(roles, hidden, sparse):
    model, graphs, names, batch, e = random_case(roles, hidden, sparse)
    parts = e.split(batch["sizes"].tolist())
    e_x = torch.stack(
        [sentence_embedding(model, graph, names, part) for graph, part in zip(graphs, parts, strict=True)]
    )
    tensor = model.T.unflatten(1, (-1, 5))
    scores, shares = model.explain(e[batch["factor_words"]], batch)
    torch.testing.assert_close(scores, torch.einsum("gfd,fdl->gl", e_x, tensor))

    y = torch.arange(len(graphs)) % 5
    scores.log_softmax(1)[range(len(y)), y].sum().backward()
    by_score = torch.eye(5)[y] - scores.softmax(1)  # ∂ℓ/∂s = I[y = y'] − P(y')
    assert model.T.grad.is_sparse == sparse
    torch.testing.assert_close(
        model.T.grad.to_dense().view_as(tensor), torch.einsum("gl,gfd->fdl", by_score, e_x)
    )

    totals = torch.zeros(len(y)).double().index_add(0, batch["slot_owner"][batch["one_slot"]], shares)
    torch.testing.assert_close(totals, scores.amax(1))


@pytest.mark.parametrize("sparse", [False, True])
def test_adagrad_is_torchs(sparse):
    torch.manual_seed(0)
    ours = torch.randn(6, 3, requires_grad=True)
    theirs = ours.detach().clone().requires_grad_()
    optimizers = (
        AdaGrad([(ours, 0.1, 0.5)]),
        torch.optim.Adagrad([theirs], 0.1, initial_accumulator_value=0.5),
    )
    for rows in torch.randint(5, (4, 3)):
        theirs.grad = None
        torch.nn.functional.embedding(rows, ours, sparse=sparse).sin().sum().backward()
        theirs[rows].sin().sum().backward()
        for optimizer in optimizers:
            optimizer.step()
    torch.testing.assert_close(ours, theirs)


def test_a_wrong_direction_is_a_mistake_within_one_class():
    forth, back = "Cause-Effect(e1,e2)", "Cause-Effect(e2,e1)"
    assert relation_f1([forth, forth, back, "Other"], [forth, back, back, forth]) == pytest.approx(
        0.5714, abs=5e-5
    )


@pytest.mark.parametrize("example", [1, 3])
def test_the_official_scorers_examples(example, real_data):
    folder = real_data / "semeval2010/scorer_examples"
    key, answers = (
        dict(map(str.split, (folder / f"{name}{example}.txt").read_text().splitlines()))
        for name in ("answer_key", "proposed_answer")
    )
    official = re.search(
        r"macro-averaged F1 = ([\d.]+)%", (folder / f"result_scores{example}.txt").read_text()
    )[1]
    assert f"{100 * relation_f1(list(key.values()), [answers.get(row) for row in key]):.2f}" == official


@pytest.fixture(scope="module")
def finished(tmp_path_factory, small_relations):
    folder = tmp_path_factory.mktemp("fcm")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        runs, pieces = plan_for(small_relations).table("semeval")
        build_all([*runs, *pieces.values()])
        write_table("semeval.csv", [run.folder for run in runs], {"semeval": pieces["semeval"].folder})
    return folder, runs


def test_the_table_has_a_row_for_each_variant_and_they_learn(finished):
    table = pd.read_csv(finished[0] / "semeval.csv")
    assert list(table.columns) == ["model", "features", "vectors", "macro_f1", "data"]
    assert table.drop(columns="macro_f1").values.tolist() == [
        ["log-linear", "dep+wordnet", "glove.txt", "sample"],
        ["log-quadratic", "dep+ner", "glove.txt", "sample"],
        ["hidden", "none", "glove.txt", "sample"],
        ["log-linear", "dep", "tiny", "sample"],
        ["log-quadratic", "dep", "tiny (none-sae-all)", "sample"],
    ]
    assert table["macro_f1"].min() > 0.7


def test_answers_and_explanations_match_the_predictions(finished):
    for run in finished[1]:
        folder = finished[0] / run.folder
        saved = pd.read_parquet(folder / "predictions/test.parquet").set_index("id")
        answers = dict(map(str.split, (folder / "answers.txt").read_text().splitlines()))
        assert answers == saved["prediction"].to_dict() and list(answers) == [
            str(8001 + at) for at in range(60)
        ]
        shares = pd.read_parquet(folder / "explanations.parquet").groupby("id")
        np.testing.assert_allclose(shares["share"].sum(), shares["score"].first(), rtol=1e-4, atol=1e-5)
        assert shares["prediction"].first().to_dict() == answers


def test_the_test_file_has_no_say_in_tuning_or_training(finished, small_relations, workdir):
    test = shutil.copytree(SAMPLE_DATA / "semeval2010", workdir / "data/semeval2010") / "TEST_FILE_FULL.TXT"
    test.write_text('1\t"The <e1>pilot</e1> met <e2>Oslo</e2>."\nOther\n')
    plan = plan_for(small_relations, {"data_dir": "data"})
    (changed,) = build_all(plan.runs["semeval"][1:2])
    original = finished[0] / finished[1][1].folder
    assert (changed / "weights.safetensors").read_bytes() == (original / "weights.safetensors").read_bytes()
    tuning = read_manifest(workdir / read_manifest(changed)["inputs"]["tuning"][0])
    best = max(each["score"] for each in tuning["tried"])
    assert {**tuning["chosen"], "score": best} in tuning["tried"]
    assert json.loads((changed / "metrics.json").read_text())["metrics"]["cv"]["macro_f1"] == best
    assert read_manifest(changed)["n_eval"]["cv"] == read_manifest(changed)["n_train"] == 220


def test_a_data_folder_needs_semeval_only_if_it_is_asked_for(workdir):
    (workdir / "data").mkdir()
    assert "semeval" not in plan_for({"data_dir": "data"}).tables()
    assert "semeval" in plan_for({"data_dir": "data", "tasks": ["semeval"]}).tables()
