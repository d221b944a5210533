# An alternative to ./run's .venv. From the repository's root:
#   conda env create --file envs/cpu.yaml && conda activate sae-cpu && pip install --editable .
name: sae-cpu
channels: [conda-forge, nodefaults]
dependencies:
  - python=3.11
  - pip
  - pytorch-cpu>=2.9,<3
  - spacy=3.8
  - spacy-model-en_core_web_sm=3.8
