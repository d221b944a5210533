# Slurm, through snakemake-executor-plugin-slurm. Account and partition are settings: see docs/cluster.md.
executor: slurm
jobs: 100
retries: 3
latency-wait: 60
show-failed-logs: true
# sacct would wait for ever on a cluster without accounting.
slurm-status-command: squeue
# A pre-empted job goes back into the queue, and resumes.
slurm-requeue: true
