# One change at a time to D2GCN, on 5-layer CiteSeer.
settings:
  config: [../citeseer.yaml, ../lean.yaml]
grid:
  variant:
    D2GCN: {}
    no negatives: {data.negatives: null}
    shared weights: {model.shared_weights: true}
    shared weights, ω = 1: {model.shared_weights: true, model.learn_omega: false}
    uniform on the DFS pool:
      data.negatives:
        class_path: d2gcn_pl.negatives.UniformSampler
        init_args: {pool: dfs, pool_size: 64, path_length: 5, max_negatives: 16}
    per-layer draws: {data.per_layer: true}
seeds: 10
control: {variant: D2GCN}
metrics: [test/acc, test/mad]
