# Trains with and without the consistency loss on few labels, pooled over five random splits.
settings:
  config: ../quiet.yaml
grid:
  graph:
    Cora: {data.graph: Cora}
    CiteSeer: {data.graph: CiteSeer}
    PubMed: {data.graph: PubMed}
    Photo: {data.graph: Photo}
  data.split.seed: [0, 1, 2, 3, 4]
  data.split.val: [0, 0.2]
  consistency:
    none: {model.consistency: 0}
    default: {}
  data.split.per_class: [1, 3, 10]
seeds: 1
first_seed: 10  # tuning used lower seeds, and other splits
split_by: graph
control: {consistency: none}
