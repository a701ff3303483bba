# With few labels: the defaults, the same with uniform negatives, and the same without negatives,
# which still has the consistency loss. Every other label is a test label, so the last epoch is used.
# Run it in a folder that has the files of LastFM Asia in lastfm_asia/.
settings:
  config: ../quiet.yaml
  model.stack: residual  # which is the automatic choice in every cell
  trainer.max_epochs: 150
  data.split.val: 0
grid:
  graph:
    Cora: {data.graph: Cora}
    CiteSeer: {data.graph: CiteSeer}
    PubMed: {data.graph: PubMed}
    Photo: {data.graph: Photo}
    CS: {data.graph: CS}
    lastfm_asia: {data.graph: lastfm_asia}
  data.split.seed: [2000, 2001, 2002, 2003, 2004, 2005, 2006, 2007, 2008, 2009]  # tuning used others
  negatives:
    none: {data.negatives: null}
    uniform: {data.negatives: UniformSampler}
    DPP: {}
  data.split.per_class: [1, 3, 5, 20]
seeds: 1
first_seed: 10
split_by: graph
control: {negatives: none}
