# One model, trained on the whole graph and in sampled mini-batches.
settings:
  config: ../quiet.yaml
  data.negatives.pool: global
  data.negatives.pool_size: 32
  data.negatives.max_negatives: 4
  model.num_layers: 3
  model.conv_weight_decay: 0.01
  model.dropout: 0.5
  model.omega: 0.1
  model.alpha: 0.1
  model.consistency: 0  # mini-batches do not support the consistency loss
grid:
  graph:
    PubMed: {data.graph: PubMed, trainer.max_epochs: 150}
    Photo: {data.graph: Photo, trainer.max_epochs: 100}
  batches:
    full: {}
    mini: {data.batch_size: 2048, data.num_neighbors: [10, 5, 5]}
seeds: 3
split_by: graph
control: {batches: full}
