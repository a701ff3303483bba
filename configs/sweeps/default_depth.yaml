# The default settings at 64 layers. default_recipe.yaml runs the same seeds at 4 layers.
settings:
  config: ../quiet.yaml
  model.num_layers: 64
grid:
  data.graph: [Cora, CiteSeer]
seeds: 2
first_seed: 10
