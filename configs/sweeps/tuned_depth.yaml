# The tuned configs at 2 to 64 layers, with nothing else changed.
settings:
  config: ../quiet.yaml
grid:
  graph:
    Cora: {config: ../cora.yaml}
    CiteSeer: {config: ../citeseer.yaml}
  negatives:
    none: {data.negatives: null}
    DPP: {}
  layers:
    2: {model.num_layers: 2}
    4: {model.num_layers: 4}
    8: {model.num_layers: 8}
    16: {model.num_layers: 16}
    32: {model.num_layers: 32, seeds: 5}
    64: {model.num_layers: 64, seeds: 5}
seeds: 10
first_seed: 10  # tuning used lower seeds
split_by: graph
control: {negatives: none}
metrics: [test/acc, test/mad]
