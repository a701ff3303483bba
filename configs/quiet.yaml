# For sweeps that want only each run's final figures, which this does not change.
model:
  diagnose_every: 0
trainer:
  logger: false
  enable_checkpointing: false
