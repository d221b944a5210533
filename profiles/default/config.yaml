# Snakemake applies this to every run, and it wins over --profile, so it holds only what all runs need.
# The other triggers are left out, so that neither an edited rule nor another device deletes a result.
rerun-triggers: [mtime]
rerun-incomplete: true
scheduler: greedy
quiet: [reason, host]
