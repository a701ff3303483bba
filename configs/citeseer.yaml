# CiteSeer's public split, tuned on validation. Add --data.negatives null for the control.
data:
  graph: CiteSeer
model:
  stack: decoupled
  num_layers: 8
  alpha: 0.3
  input_dropout: 0.75
  dropout: 0.5
  consistency: 1
  confidence: 1
  share_tolerance: 3
trainer:
  max_epochs: 350
