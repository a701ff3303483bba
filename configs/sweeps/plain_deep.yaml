# The paper's plain stack at 8 layers, on fresh seeds, with the best settings of plain_tuning.yaml.
# Each graph's option holds the best settings without negatives. The uniform samplers use the
# settings that were best for the DPP.
settings:
  config: ../quiet.yaml
  model.num_layers: 8
  model.monitor: acc
grid:
  graph:
    Cora: {config: ../paper/cora.yaml, model.weight_decay: 5.0e-5, model.dropout: 0.5}
    CiteSeer: {config: ../paper/citeseer.yaml, model.weight_decay: 5.0e-5, model.dropout: 0.5}
    PubMed: {config: ../paper/pubmed.yaml, model.weight_decay: 5.0e-4, model.dropout: 0.0, seeds: 5}
  negatives:
    none: {data.negatives: null}
    uniform:
      data.negatives: {class_path: UniformSampler, init_args: {pool: global, max_negatives: 16}}
      model.weight_decay: 5.0e-5
      model.dropout: 0.2
    uniform on the DFS pool:
      data.negatives: {class_path: UniformSampler, init_args: {pool: dfs, max_negatives: 16}}
      model.weight_decay: 5.0e-5
      model.dropout: 0.2
    DPP: {model.weight_decay: 5.0e-5, model.dropout: 0.2}
seeds: 10
first_seed: 10  # tuning used lower seeds
split_by: graph
control: {negatives: none}
metrics: [test/acc, test/mad]
