# An alternative to ./run's .venv. From the repository's root:
#   conda env create --file envs/cuda.yaml && conda activate sae-cuda && pip install --editable .
name: sae-cuda
channels: [conda-forge, nodefaults]
dependencies:
  - python=3.11
  - pip
  - pytorch-gpu>=2.9,<3
  - spacy=3.8
  - spacy-model-en_core_web_sm=3.8
