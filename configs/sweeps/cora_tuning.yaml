# One change at a time to Cora's config, judged on validation alone.
settings:
  config: [../cora.yaml, ../quiet.yaml]
grid:
  variant:
    as it is: {}
    cosine, 600 epochs: {model.scheduler: cosine, trainer.max_epochs: 600, model.patience: null}
    width 256: {model.hidden_channels: 256, model.dropout: 0.8}
    more decay: {model.weight_decay: 1.0e-3, model.confidence: 5}
    more consistency: {model.consistency: 7, model.confidence: 12}
    alpha 0.2: {model.alpha: 0.2, model.num_layers: 16}
    residual:
      model.stack: residual
      model.num_layers: 8
      model.alpha: 0.2
      model.theta: 0.2
      model.dropout: 0.2
      model.node_dropout: 0.3
      model.input_dropout: 0.7
seeds: 4
control: {variant: as it is}
metrics: [val/acc]
