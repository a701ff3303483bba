# The negatives' weight ω, either fixed or learned from each initial value, on 5-layer CiteSeer.
settings:
  config: [../citeseer.yaml, ../lean.yaml]
grid:
  omega:
    fixed: {model.learn_omega: false}
    learned: {model.learn_omega: true}
  model.omega: [0.2, 1, 2, 3, 6, 10]
seeds: 10
control: {omega: learned, model.omega: 1}
metrics: [test/acc, test/mad]
