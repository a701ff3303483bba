# Compares the default settings with the same model without negatives, on seven graphs.
settings:
  config: ../quiet.yaml
grid:
  graph:
    Cora: {data.graph: Cora}
    CiteSeer: {data.graph: CiteSeer}
    chameleon_filtered: {data.graph: chameleon_filtered}
    PubMed: {data.graph: PubMed, seeds: 5}
    Photo: {data.graph: Photo, seeds: 5}
    CS: {data.graph: CS, seeds: 5}
    tolokers: {data.graph: tolokers, seeds: 3}
  negatives:
    none: {data.negatives: null}
    DPP: {}
seeds: 10
first_seed: 10  # tuning used lower seeds
split_by: graph
control: {negatives: none}
metrics: [test/acc, test/macro_f1]
