# ogbn-arxiv with its official split, in mini-batches. These settings are a start, not tuned.
data:
  graph: ogbn-arxiv
  batch_size: 1024
  num_neighbors: [15, 10, 5]
  num_negatives: [2, 2, 1]
model:
  num_layers: 3
  hidden_channels: 256
  theta: 1.0
  lr: 0.003
  weight_decay: 0.0
  conv_weight_decay: 0.0
  patience: 10
  diagnose_every: 10
trainer:
  max_epochs: 100
