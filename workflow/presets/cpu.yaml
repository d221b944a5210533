# Real conclusions on a laptop.
text:
  train_rows: 10000
  pretrain: {train_rows: 10000, valid_rows: 1000, epochs: 2, encoder_lr: 1.0e-4, network_lr: 2.0e-3, head_lr: 2.0e-3}
overrides:
  conll: {epochs: 5, encoder_lr: 5.0e-4, network_lr: 2.0e-3}
