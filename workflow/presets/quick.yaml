# First contact: minutes on 2 cores, and no data download.
text:
  train_rows: 256
  eval_rows: 128
  held_out_rows: 32
  max_pieces: 128
  pretrain: {train_rows: 500, valid_rows: 100, epochs: 3, batch_size: 16}
  finetune: {epochs: 3, batch_size: 16, encoder_lr: 5.0e-4, head_only_epochs: 10, head_only_lr: 3.0e-2}
