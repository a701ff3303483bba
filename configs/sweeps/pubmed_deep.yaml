# The paper's 6-layer PubMed model, also from the ω that validation on CiteSeer prefers.
settings:
  config: [../paper/pubmed.yaml, ../paper/lean.yaml]
  model.num_layers: 6
grid:
  model.omega: [1, 2]
seeds: 5
control: {model.omega: 1}
metrics: [test/acc, test/mad]
