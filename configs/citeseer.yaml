# CiteSeer's public split. Add --data.negatives null for the control.
data:
  graph: CiteSeer
  normalize_features: false
model:
  num_layers: 8
  dropout: 0.2
  input_dropout: 0.6
  omega: 0.05
  weight_decay: 0.02
  conv_weight_decay: 0.1
  scheduler: cosine
  monitor: last
trainer:
  max_epochs: 200
