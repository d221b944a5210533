# Real conclusions on a laptop.
jobs_per_gpu: 4
text:
  train_rows: 10000
  pretrain: {train_rows: 10000, valid_rows: 1000, epochs: 2, encoder_lr: 1.0e-4, network_lr: 2.0e-3, head_lr: 2.0e-3}
overrides:
  mrpc: {encoder_lr: 1.0e-4} # at the usual rate its held-out F1 falls after the first epoch
  conll: {epochs: 5, encoder_lr: 5.0e-4, network_lr: 2.0e-3}
molecules:
  train_rows: 20000
  molbert: {layers: 2, width: 64, heads: 2, train_rows: 20000, valid_rows: 1000, epochs: 3, encoder_lr: 2.0e-3}
  pretrain: {train_rows: 2000, valid_rows: 300, epochs: 2, encoder_lr: 3.0e-4, network_lr: 2.0e-3, head_lr: 2.0e-3}
  finetune: {epochs: 8, encoder_lr: 1.0e-3, network_lr: 3.0e-3, head_lr: 3.0e-3, selection_rows: 2000}
