# Any scheduler, through cluster-generic. The two scripts here speak to Slurm; copy the folder and adapt them.
executor: cluster-generic
jobs: 100
retries: 3
latency-wait: 60
show-failed-logs: true
cluster-generic-submit-cmd: submit.py
# Without it, a job that the scheduler kills would never be missed.
cluster-generic-status-cmd: status.py
cluster-generic-cancel-cmd: scancel
max-status-checks-per-second: 2
