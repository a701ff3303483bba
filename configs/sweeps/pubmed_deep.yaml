# The paper's 6-layer PubMed model, with ω starting at 1 and at 2. On CiteSeer, 2 validates better.
settings:
  config: [../paper/pubmed.yaml, ../paper/lean.yaml]
  model.num_layers: 6
grid:
  model.omega: [1, 2]
seeds: 5
control: {model.omega: 1}
metrics: [test/acc, test/mad]
