# First contact: minutes on 2 cores, and no data download.
jobs_per_gpu: 4
text:
  train_rows: 256
  eval_rows: 128
  held_out_rows: 32
  max_pieces: 128
  pretrain: {train_rows: 500, valid_rows: 100, epochs: 3, batch_size: 16}
  finetune: {epochs: 2, batch_size: 16, encoder_lr: 5.0e-4, head_lr: 1.0e-2, head_only_epochs: 10, head_only_lr: 3.0e-2}
molecules:
  train_rows: 2000
  eval_rows: 300
  molbert: {layers: 2, width: 32, heads: 2, train_rows: 3000, valid_rows: 300, epochs: 3, encoder_lr: 3.0e-3}
  pretrain: {train_rows: 1000, valid_rows: 200, epochs: 2, encoder_lr: 1.0e-3, network_lr: 3.0e-3, head_lr: 3.0e-3}
  finetune: {epochs: 6, encoder_lr: 3.0e-3, network_lr: 3.0e-3, head_lr: 3.0e-3}
relations:
  vectors: en_core_web_md
  static: {epochs: 8, batch_size: 16, frozen_rates: [0.4], vector_rates: [0.015]}
  finetune: {batch_size: 16, encoder_lr: 5.0e-4, head_lr: 3.0e-2, head_only_lr: 3.0e-2}
