from pipeline.jobs.process import main
from pipeline.tables.write import write_table

main(
    lambda: write_table(snakemake.output.csv, **snakemake.params.table),
    snakemake.output.csv,
    snakemake.log[0],
)
