# Add this to a paper config when only the last epoch's figures are wanted. They do not change.
model:
  diagnose_every: 0
trainer:
  check_val_every_n_epoch: 200
  logger: false
  enable_checkpointing: false
