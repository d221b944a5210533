# The SAE paper's sizes, for a GPU or a cluster. The paper gives no rates or epochs: these are BERT's usual ones.
encoder: google-bert/bert-base-uncased
threads: 4
cache_gb: 200
text:
  held_out_rows: 5000
  shard_rows: 25000
  pretrain: {epochs: 5, encoder_lr: 2.0e-5, network_lr: 3.0e-4, node_width: 256, arc_width: 256}
  finetune: {encoder_lr: 2.0e-5, network_lr: 1.0e-4, head_only_lr: 3.0e-3}
molecules:
  per_target: true
  shard_rows: 5000
  molbert: {epochs: 20, batch_size: 128, encoder_lr: 2.0e-4}
  pretrain: {epochs: 5, encoder_lr: 5.0e-5, network_lr: 3.0e-4}
  finetune: {epochs: 50, encoder_lr: 1.0e-4, network_lr: 3.0e-4, head_only_lr: 3.0e-3}
relations:
  finetune: {encoder_lr: 5.0e-5, network_lr: 1.0e-4}
