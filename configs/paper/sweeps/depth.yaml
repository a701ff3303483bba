# Accuracy and MAD at 2 to 6 layers, for each kind of negatives.
settings:
  config: ../lean.yaml
grid:
  graph:
    Cora: {config: ../cora.yaml}
    CiteSeer: {config: ../citeseer.yaml}
    PubMed: {config: ../pubmed.yaml, seeds: 5}
  method:
    GCN (authors' init): {data.negatives: null, model.stack: authors}
    GCN: {data.negatives: null}
    RGCN:
      data.negatives:
        class_path: d2gcn_pl.negatives.UniformSampler
        init_args: {pool: global, max_negatives: 16}
    MCGCN:
      data.negatives:
        class_path: d2gcn_pl.negatives.MetropolisSampler
        init_args: {exponent: 0.25, burn_in: 10, path_length: 5, max_negatives: 16}
    PGCN:
      data.negatives:
        class_path: d2gcn_pl.negatives.PageRankSampler
        init_args: {skip: 40, window: 60, restart: 0.15, budget: 2048, max_negatives: 16}
    D2GCN: {}
  model.num_layers: [2, 3, 4, 5, 6]
seeds: 10
control: {method: GCN}
split_by: graph
metrics: [test/acc, test/mad]
