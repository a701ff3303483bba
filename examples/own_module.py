"""A LightningModule of your own, on the batches of our data module."""

import torch
from pytorch_lightning import LightningModule, Trainer

from d2gcn_pl import D2GCN, GraphDataModule
from d2gcn_pl.loading.batch import Batch
from d2gcn_pl.negatives import DPPSampler


class Classifier(LightningModule):
    def __init__(self, features: int, classes: int) -> None:
        super().__init__()
        self.network = D2GCN(features, 32, classes, num_layers=2)

    def training_step(self, batch: Batch, step: int) -> torch.Tensor:
        x, edge_index, neg_edge_index, rows, y = batch.tensors()
        logits = self.network(x, edge_index, neg_edge_index)[rows]
        return torch.nn.functional.cross_entropy(logits, y)

    def validation_step(self, batch: Batch, step: int) -> None:
        x, edge_index, neg_edge_index, rows, y = batch.tensors()
        right = self.network(x, edge_index, neg_edge_index)[rows].argmax(1) == y
        self.log("val/acc", right.float().mean(), batch_size=len(y), sync_dist=True)

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.Adam(self.parameters(), lr=0.01)


if __name__ == "__main__":
    nearby = DPPSampler(pool="dfs")  # whose negatives are listed in evaluation too
    data = GraphDataModule("synthetic", negatives=nearby, batch_size=256, num_neighbors=[10, 10])
    trainer = Trainer(max_epochs=5, devices=1, logger=False, enable_checkpointing=False)
    trainer.fit(Classifier(data.graph.num_features, data.graph.num_classes), datamodule=data)
