"""The plan for settings that are given to `sae` as they would be to Snakemake."""

import argparse
import os
from pathlib import Path
from typing import Any

import yaml
from snakemake.cli import parse_config
from snakemake.common.configfile import load_configfile
from snakemake.exceptions import WorkflowError

from pipeline.errors import PipelineError
from pipeline.plan.plan import Plan
from pipeline.settings.load import load_settings, merge


def enter_plan(command: str, arguments: list[str], directory: Path) -> Plan:
    """Also makes `directory` the working directory, where the plan's paths start."""
    parser = argparse.ArgumentParser(f"sae {command}", add_help=False, allow_abbrev=False)
    parser.add_argument(
        "--configfile", "--configfiles", nargs="+", action="extend", default=[], metavar="FILE"
    )
    parser.add_argument("--config", "-C", nargs="+", action="extend", default=[], metavar="KEY=VALUE")
    given = parser.parse_args(arguments)
    config: dict[str, Any] = {}
    try:
        for layer in [*map(load_configfile, given.configfile), parse_config(given.config)]:
            config = merge(config, layer)
    except (ValueError, WorkflowError, yaml.YAMLError) as error:
        raise PipelineError(f"cannot read the settings: {error}") from None
    os.chdir(directory)
    return Plan(load_settings(config))
