# Snakemake applies this to every run, and it wins over --profile, so it holds only what all runs need.
# Leaving out the `code` and `input` triggers means that an edit to a rule never deletes a result.
rerun-triggers: [mtime, params]
rerun-incomplete: true
scheduler: greedy
quiet: [reason, host]
