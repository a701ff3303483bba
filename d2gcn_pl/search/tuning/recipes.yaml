# The recipes that tune starts from, and the order in which it tries them on each kind of graph.
order:
  scarce labels:
    [far smoothing, cautious smoothing, near smoothing, deep residual, GCN, shallow relational]
  many features:
    [residual with labels, light smoothing, shallow relational, deep GCN, wide relational, GCN]
  few features: [deep relational, banded relational, residual with labels, wide relational, GCN]

recipes:
  # These three are the tuned configs of Cora, PubMed and CiteSeer.
  far smoothing:
    max_epochs: 400
    model: {stack: decoupled, num_layers: 10, alpha: 0.15, omega: 0.02, input_dropout: 0.8,
            dropout: 0.7, node_dropout: 0.5, consistency: 4, confidence: 8}
  cautious smoothing:
    max_epochs: 300
    model: {stack: decoupled, num_layers: 8, alpha: 0.1, omega: 0.02, input_dropout: 0.7,
            dropout: 0.5, node_dropout: 0.5, lr: 0.02, consistency: 4, confidence: 15}
  near smoothing:
    max_epochs: 400
    model: {stack: decoupled, num_layers: 8, alpha: 0.3, input_dropout: 0.75, dropout: 0.5,
            consistency: 1, confidence: 1, share_tolerance: 3}

  GCN:
    model: {stack: plain, num_layers: 2, dropout: 0.5}
  deep GCN:  # for features that a node's own weight would only learn by heart
    max_epochs: 300
    model: {stack: plain, num_layers: 5, hidden_channels: 256, lr: 0.005, weight_decay: 0,
            averaging: 0.9}
  deep residual:
    max_epochs: 600
    model: {stack: residual, num_layers: 8, alpha: 0.15, dropout: 0.4}
  light smoothing:  # for features that say more than the edges do
    max_epochs: 600
    model: {stack: residual, num_layers: 2, hidden_channels: 128, alpha: 0.5, dropout: 0.5,
            weight_decay: 1.0e-4}
  residual with labels:
    max_epochs: 600
    model: {stack: residual, num_layers: 4, alpha: 0.4, dropout: 0.4, label_inputs: true}

  deep relational:  # for labels that follow from reasoning over several hops
    max_epochs: 1000
    model: {stack: relational, num_layers: 8, lr: 0.005}
  wide relational:
    max_epochs: 1000
    model: {stack: relational, num_layers: 3, hidden_channels: 128, lr: 0.003, dropout: 0.4,
            weight_decay: 1.0e-4}
  banded relational:  # for a table of numbers, as trees would take it
    model: {stack: relational, dropout: 0.4, bands: 16}
  shallow relational:
    model: {stack: relational, num_layers: 2, dropout: 0.5, lr: 0.005, label_inputs: false}
