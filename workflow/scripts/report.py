from pipeline.jobs.process import main


def work() -> None:
    from pipeline.report.page import write_report

    write_report(snakemake.output[0], snakemake.config)


main(work, snakemake.output[0], snakemake.log[0])
