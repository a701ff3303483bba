# A generated graph with six communities. It needs no download.
data:
  graph: synthetic
model:
  num_layers: 4
  input_dropout: 0.1
trainer:
  max_epochs: 150
