# How far the depth-first search goes, on 5-layer CiteSeer.
settings:
  config: [../citeseer.yaml, ../lean.yaml]
grid:
  data.negatives.init_args.path_length: [1, 5, 10, 25]
seeds: 10
control: {data.negatives.init_args.path_length: 5}
metrics: [test/acc, test/mad]
