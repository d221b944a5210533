"""Loading and using a model leaves the caller's process as it was. The project's own processes are tuned."""

import json
import subprocess
import sys

import pytest

from tests.released.pins import HERE

CALLER = """
import gc, json, logging, os, random, signal, sys, warnings
from pathlib import Path

# What these do on import is their own affair.
import huggingface_hub.utils, numpy, pandas, rdkit.Chem, spacy, torch, torch_geometric, transformers
from transformers import AutoModel, BertModel

def state():
    loggers = [logging.getLogger(name) for name in ("", "pipeline", "transformers")]
    return {
        "collector": (gc.isenabled(), gc.get_freeze_count(), gc.get_threshold()),
        "torch's generator": torch.get_rng_state().tolist(),
        "NumPy's generator": numpy.random.get_state()[1].tolist() + [numpy.random.get_state()[2]],
        "Python's generator": random.getstate(),
        "torch": (torch.get_num_threads(), torch.is_grad_enabled(), torch.get_default_dtype()),
        "loggers": [(each.level, each.propagate, list(each.handlers)) for each in loggers],
        "logging": (logging.getLevelNamesMapping(), logging.raiseExceptions),
        "bars": (
            transformers.logging.is_progress_bar_enabled(),
            huggingface_hub.utils.are_progress_bars_disabled(),
            transformers.logging.set_tqdm_hook(None),
        ),
        "signals": [signal.getsignal(number) for number in signal.valid_signals()],
        "environment": dict(os.environ),
        "warnings": list(warnings.filters),
        "imports": (list(sys.path), list(sys.meta_path), [k for k, v in sys.modules.items() if v is None]),
        "folder": os.getcwd(),
    }

before = state()
import pipeline

results, parser = Path(sys.argv[1]), sys.argv[2]
for pattern, given in [
    ("runs/cola.*", "A pilot sang."), ("runs/assay.*", "CCO"), ("fcm/*", "A <e1>box</e1> of <e2>mice</e2>.")
]:
    for folder in sorted(results.glob(pattern))[:2]:
        model = pipeline.load(folder, "cpu", None if given == "CCO" else parser)
        assert model.predict([given])["error"].isna().all()
    assert model.embed([given])[0].error is None
print(json.dumps([name for name, value in state().items() if value != before[name]]))
"""


def python(*arguments):
    result = subprocess.run([sys.executable, *arguments], capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr
    return result


def test_load_predict_and_embed_change_nothing_and_print_nothing(spacy_pipeline):
    result = python("-W", "ignore", "-c", CALLER, HERE / "project/results", spacy_pipeline)
    assert json.loads(result.stdout) == []
    assert result.stderr == ""


OWN = """
import atexit, gc, sys
from pipeline.jobs import process

def work():
    before = gc.get_freeze_count()
    with process.pause_collector():
        lasting = [[]]
    print("froze", gc.get_freeze_count() > before and gc.isenabled())
"""


@pytest.mark.parametrize(
    "start",
    [
        "process.main(work, 'job', 'job.log')",
        "from pipeline.cli.main import main; atexit.register(work); sys.argv[1:] = ['--help']; main()",
    ],
    ids=["job", "command"],
)
def test_the_projects_own_processes_freeze_their_imports(start, workdir):
    assert "froze True" in python("-c", OWN + start).stdout
