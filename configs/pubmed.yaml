# PubMed's public split, tuned on validation. Add --data.negatives null for the control.
data:
  graph: PubMed
model:
  stack: decoupled
  num_layers: 8
  alpha: 0.1
  omega: 0.02
  input_dropout: 0.7
  dropout: 0.5
  node_dropout: 0.5
  lr: 0.02
  consistency: 4
  confidence: 15
trainer:
  max_epochs: 250
