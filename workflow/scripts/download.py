from pathlib import Path

from pipeline.fetch.download import download
from pipeline.fetch.sources import Source
from pipeline.jobs.process import main

source, data_dir = Source(**snakemake.params.source), Path(snakemake.params.data_dir)
main(lambda: download(source, data_dir), snakemake.output[0], snakemake.log[0])
