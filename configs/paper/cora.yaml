# D2GCN on Cora under the paper's protocol. docs/paper.md has the results.
data:
  graph: Cora
  largest_component: true
  normalize_features: true
  negatives:
    class_path: d2gcn_pl.negatives.DPPSampler
    init_args:
      pool: dfs
      pool_size: 64
      path_length: 5
      max_negatives: 16
model:
  stack: plain
  num_layers: 5
  hidden_channels: 16
  dropout: 0.5
  input_dropout: 0.0
  shared_weights: false
  omega: 1.0
  learn_omega: true
  lr: 0.01
  weight_decay: 5.0e-4
  monitor: last
  patience: null
trainer:
  max_epochs: 200
