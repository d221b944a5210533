"""The wheel holds the whole workflow."""

import os
import subprocess
import sys

import pandas as pd
import yaml

from pipeline.locations import PROJECT


def test_the_installed_wheel_runs_a_task_from_any_folder(tmp_path, small_text):
    pip, site, work = [sys.executable, "-m", "pip", "--quiet"], tmp_path / "site", tmp_path / "my work"
    subprocess.run([*pip, "wheel", "--no-deps", "--wheel-dir", tmp_path, PROJECT], check=True)
    subprocess.run([*pip, "install", "--no-deps", "--target", site, *tmp_path.glob("*.whl")], check=True)
    work.mkdir()
    (work / "own.yaml").write_text(yaml.safe_dump({**small_text, "tasks": ["rte"], "cells": ["none-fm-fm"]}))
    result = subprocess.run(
        [site / "bin/sae", "run", "--cores", "2", "results/tables/glue.csv", "--configfile", "own.yaml"],
        cwd=work,
        env={**os.environ, "PYTHONPATH": str(site)},
        capture_output=True,
        text=True,
        check=False,
    )
    assert result.returncode == 0, result.stderr
    assert f"{site}/pipeline/bundle/profiles/default" in result.stdout + result.stderr
    assert (
        f"{site}/pipeline/bundle/data/sample" in next(work.glob("results/rows/*/manifest.json")).read_text()
    )
    assert pd.read_csv(work / "results/tables/glue.csv")["rte"].between(0, 1).tolist() == [True]
