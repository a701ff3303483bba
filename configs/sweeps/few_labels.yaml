# With few labels: the defaults, the same with uniform negatives, and two models without negatives.
# All have the consistency loss. Every other label is a test label, so the last epoch is used.
settings:
  config: ../quiet.yaml
  trainer.max_epochs: 150  # the default up to 10 labels a class
  data.split.val: 0
grid:
  graph:
    Cora: {data.graph: Cora}
    CiteSeer: {data.graph: CiteSeer}
  data.split.seed: [2000, 2001, 2002, 2003, 2004, 2005, 2006, 2007, 2008, 2009]  # new to tuning
  negatives:
    none: {data.negatives: null}
    none, decoupled: {data.negatives: null, model.stack: decoupled, model.num_layers: 10,
                      model.alpha: 0.1, model.dropout: 0.5}
    uniform: {data.negatives: UniformSampler}
    DPP: {}
  data.split.per_class: [1, 3, 5, 20]
seeds: 1
first_seed: 10
split_by: graph
control: {negatives: none}
