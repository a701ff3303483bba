# The three citation configs, each beside the same model without negatives.
settings:
  model.diagnose_every: 0
  trainer.logger: false
  trainer.enable_checkpointing: false
grid:
  graph:
    Cora: {config: ../cora.yaml}
    CiteSeer: {config: ../citeseer.yaml}
    PubMed: {config: ../pubmed.yaml}
  negatives:
    none: {data.negatives: null}
    DPP: {}
seeds: 5
split_by: graph
control: {negatives: none}
metrics: [test/acc, test/mad]
