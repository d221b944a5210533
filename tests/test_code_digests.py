"""A stage's code digest covers the files that it imports, and no others."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from pipeline.jobs.sources import PACKAGE
from pipeline.jobs.stages import STAGES, TABLE_SOURCE, source_files

DIGESTS = """
import json, sys
from pipeline.jobs.stages import *
print(json.dumps({name: code_digest(name) for name in STAGES} | {"tables": source_digest(TABLE_SOURCE)}))
assert not {"numpy", "pyarrow", "torch"} & set(sys.modules)
"""


def python(code):
    return json.loads(subprocess.check_output([sys.executable, "-B", "-c", code]))


@pytest.fixture
def package(workdir):
    """A copy, which a new process in this folder imports."""
    return Path(shutil.copytree(PACKAGE, "pipeline", ignore=shutil.ignore_patterns("__pycache__")))


def append(file, text):
    file.parent.mkdir(exist_ok=True)
    with file.open("a") as opened:
        opened.write(f"\n{text}\n")


def changed_by_editing(file):
    before = python(DIGESTS)
    append(file, "# edited")
    return {name for name, digest in python(DIGESTS).items() if digest != before[name]}


@pytest.mark.parametrize(
    ("statement", "counts"),
    [
        ("from pipeline.extra.far import name", True),
        ("from pipeline.extra import far", True),
        ("import pipeline.extra.far as far", True),
        ("from .far import name", True),
        ('import_module(f"pipeline.extra.{name}")', True),
        ("def later():\n try: pass\n except OSError:\n  from . import far", True),
        ('import pipeline.extra.far\n"""\nclass of its own\n"""', True),
        ("if TYPE_CHECKING:\n pass\nelse:\n import pipeline.extra.far", True),
        ("if TYPE_CHECKING:\n import pipeline.extra.far", False),
        ('"""\nimport pipeline.extra.far\n"""', False),
    ],
)
def test_a_file_counts_if_a_stage_imports_it_indirectly(statement, counts, package):
    append(
        package / f"{STAGES['tunings'].function.partition(':')[0].replace('.', '/')}.py",
        "import pipeline.extra.near",
    )
    append(package / "extra/near.py", statement)
    append(package / "extra/far.py", "import pipeline.extra.near")
    changed = changed_by_editing(package / "extra/far.py")
    assert ("tunings" in changed) == counts
    assert "runs" not in changed


@pytest.mark.parametrize(
    ("file", "stages"), [("report/page.html", {"tables"}), ("plan/plan.py", set()), ("cli/clean.py", set())]
)
def test_an_unrelated_file_changes_no_stage(file, stages, package):
    assert changed_by_editing(package / file) == stages


def test_a_stage_names_the_file_of_its_function():
    for stage in STAGES.values():
        assert f"def {stage.function.partition(':')[2]}(" in (PACKAGE / stage.source[0]).read_text()


def test_training_code_is_in_no_digest_of_what_comes_before_or_after():
    loop = PACKAGE / "train/loop.py"
    assert loop in source_files(STAGES["runs"].source)
    for names in (STAGES["rows"].source, STAGES["shards"].source, TABLE_SOURCE):
        assert loop not in source_files(names)
