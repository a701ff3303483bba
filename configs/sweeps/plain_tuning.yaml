# Tunes the paper's plain stack at 8 layers, on the same grid with DPP negatives and without any.
settings:
  config: ../quiet.yaml
  model.num_layers: 8
  model.monitor: acc
grid:
  graph:
    Cora: {config: ../paper/cora.yaml}
    CiteSeer: {config: ../paper/citeseer.yaml}
    PubMed: {config: ../paper/pubmed.yaml, seeds: 1}
  negatives:
    none: {data.negatives: null}
    DPP: {}
  model.weight_decay: [5.0e-5, 5.0e-4]
  model.dropout: [0.0, 0.2, 0.5]
seeds: 2
split_by: graph
metrics: [val/acc]
