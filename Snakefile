"""Does structure make a pretrained encoder better? See README.md."""

import re

from snakemake.utils import min_version

from pipeline.plan.rules import TABLE_NAMES, Rules

min_version("9.27")

plan = Rules(config)


wildcard_constraints:
    artifact=r"[^/]+",


rule all:
    input:
        plan.tables,


rule fetch:
    input:
        plan.fetched,


include: "workflow/rules/fetch.smk"
include: "workflow/rules/prepare.smk"
include: "workflow/rules/train.smk"
include: "workflow/rules/tables.smk"
