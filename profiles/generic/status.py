#!/usr/bin/env python3
"""Prints `running`, `success` or `failed` for the job id that is its argument."""

import subprocess
import sys

FAILED = (
    "BOOT_FAIL",
    "CANCELLED",
    "DEADLINE",
    "FAILED",
    "NODE_FAIL",
    "OUT_OF_MEMORY",
    "PREEMPTED",
    "TIMEOUT",
)


def ask(*command: str) -> "subprocess.CompletedProcess[str]":
    return subprocess.run(
        [*command, "--noheader", "--jobs", job], capture_output=True, text=True, check=False
    )


job = sys.argv[1]
answer = ask("squeue", "--states=all", "--format=%T")
state = answer.stdout.strip()
if not state and (not answer.returncode or "Invalid job id" in answer.stderr):
    # The queue forgets a job minutes after its end. Any other error may pass, so the job counts as running.
    state = (ask("sacct", "--allocations", "--parsable2", "--format=State").stdout.split() or ["FAILED"])[0]
if state in FAILED:
    print(
        f"error: cluster job {job} ended as {state}; see .snakemake/cluster_logs/{job}.log", file=sys.stderr
    )
print("success" if state == "COMPLETED" else "failed" if state in FAILED else "running")
