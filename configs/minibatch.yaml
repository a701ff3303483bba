# Neighbor mini-batches on a generated graph of ogbn-products' size, with 8% of its nodes training.
# The first run generates and caches it (1.5 GB). Add --trainer.devices 2 for DDP.
data:
  graph: synthetic
  synthetic:
    num_nodes: 2400000
    mean_degree: 50
    num_features: 100
    num_classes: 47
  split:
    train: 0.08
    val: 0.02
  negatives:
    class_path: d2gcn_pl.negatives.DPPSampler
    init_args:
      pool: global
      pool_size: 32
      max_negatives: 4
  batch_size: 1024
  num_neighbors: [8, 4, 4]
  num_negatives: [2, 1, 1]
model:
  stack: residual
  num_layers: 3
  dropout: 0.2
  weight_decay: 0.0
  conv_weight_decay: 0.0
  patience: 3
trainer:
  max_epochs: 10
