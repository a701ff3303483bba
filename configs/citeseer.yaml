# CiteSeer's public split. Add --data.negatives null for the control.
data:
  graph: CiteSeer
model:
  num_layers: 8
  dropout: 0.6
  input_dropout: 0.6
trainer:
  max_epochs: 800
