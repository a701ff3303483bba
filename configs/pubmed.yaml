# PubMed's public split. Add --data.negatives null for the control.
data:
  graph: PubMed
model:
  num_layers: 4
trainer:
  max_epochs: 200
