"""The LightningModule, its metrics and its callbacks."""
