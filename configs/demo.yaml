# A generated graph with six communities. It needs no download.
data:
  graph: synthetic
model:
  num_layers: 4
trainer:
  max_epochs: 150
