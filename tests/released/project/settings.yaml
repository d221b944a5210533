device: cpu
data_dir: data
encoder: encoder
custom:
  assay:
    domain: molecule
    kind: regression
    train: assay.csv
    input: smiles
    label:
    - y
    - z
    extensive: z
    held_out: 0.2
    shards: 1
tasks:
- cola
- semeval
- assay
cells:
- sae-sae-all
controls:
- shuffled
text:
  network:
    layers: 1
  pretrain: &id001
    epochs: 2
    batch_size: 8
    train_rows: 12
    valid_rows: 4
    node_width: 4
    arc_width: 4
  finetune: &id002
    epochs: 2
    batch_size: 8
molecules:
  corpus: assay.csv
  molbert:
    epochs: 2
    batch_size: 8
    train_rows: 12
    valid_rows: 4
    layers: 1
    width: 8
    min_count: 1
  pretrain: *id001
  finetune: *id002
relations:
  vectors: vectors.txt
  wordnet: wordnet
  variants:
  - log-quadratic/dep+wordnet
  cells:
  - none-fm-fm
  static:
    folds: 2
    epochs: 2
  finetune: *id002
