# Compares each of the three tuned configs with the same model using uniform negatives, or none.
settings:
  config: ../quiet.yaml
grid:
  graph:
    Cora: {config: ../cora.yaml}
    CiteSeer: {config: ../citeseer.yaml}
    PubMed: {config: ../pubmed.yaml}
  negatives:
    none: {data.negatives: null}
    uniform: {data.negatives: UniformSampler}
    DPP: {}
seeds: 10
first_seed: 10  # tuning used lower seeds
split_by: graph
control: {negatives: none}
metrics: [test/acc, test/mad]
