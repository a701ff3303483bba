# The same as few_labels.yaml, on larger graphs and fewer splits. Run it in a folder that has the
# files of LastFM Asia in lastfm_asia/.
settings:
  config: ../quiet.yaml
  trainer.max_epochs: 150  # the default up to 10 labels a class
  data.split.val: 0
grid:
  graph:
    PubMed: {data.graph: PubMed}
    Photo: {data.graph: Photo}
    CS: {data.graph: CS}
    lastfm_asia: {data.graph: lastfm_asia}
  data.split.seed: [2000, 2001, 2002, 2003, 2004]  # new to tuning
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
