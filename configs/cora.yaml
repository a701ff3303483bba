# Cora's public split, tuned on validation. Add --data.negatives null for the control.
data:
  graph: Cora
model:
  stack: decoupled
  num_layers: 10
  alpha: 0.15
  omega: 0.02
  input_dropout: 0.8
  dropout: 0.7
  node_dropout: 0.5
  consistency: 4
  confidence: 8
trainer:
  max_epochs: 400
