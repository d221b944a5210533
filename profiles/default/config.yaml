# Snakemake applies this to every run, and it wins over --profile, so it holds only what all runs need.
# The other triggers are left out, so that neither an edited rule nor another device deletes a result.
rerun-triggers: [mtime]
# An output has its name only once it is whole, so one that a job finished after its run was killed counts.
ignore-incomplete: true
rerun-incomplete: true
# Snakemake's lock outlives a killed run. The workflow holds one of its own that does not.
nolock: true
keep-going: true
scheduler: greedy
quiet: [reason, host]
