"""Classification metrics that count each node once, however many ranks hold them."""

import torch
from torch import Tensor

from d2gcn_pl.float64 import float64_device
from d2gcn_pl.ranks import Ranks


class Scores:
    """The results on one split.

    Ratios are taken from the summed counts in double precision, so they are exact on any ranks.

    Attributes:
        confusion: ``[C, C]`` counts, with a row for each true class.
    """

    def __init__(self, logits: Tensor, y: Tensor, ranks: Ranks) -> None:
        classes, device = logits.shape[1], float64_device(logits.device)
        logits, y = logits.to(device), y.to(device)
        # torchmetrics' confusion matrix takes N·C² memory under trainer.deterministic.
        pairs = torch.bincount(y * classes + logits.argmax(1), minlength=classes**2)
        self.confusion = ranks.total(pairs).view(classes, classes).cpu()
        loss = torch.nn.functional.cross_entropy(logits.double(), y, reduction="sum")
        self.loss = float(ranks.total(loss)) / int(self.confusion.sum())
        self.roc_auc = None
        if classes == 2 and self.confusion.sum(1).all():
            from torchmetrics.functional.classification import binary_auroc  # slow to import

            margins = ranks.concatenate(logits[:, 1] - logits[:, 0])
            # Ranks in place of margins, which a sigmoid would tie where it saturates.
            order = margins.unique(return_inverse=True)[1].double() / len(margins)
            self.roc_auc = float(binary_auroc(order, ranks.concatenate(y), validate_args=False))

    def summary(self) -> dict[str, float]:
        """Loss, accuracy, macro-F1 over the classes that occur or are predicted, and ROC-AUC."""
        counts = self.confusion.numpy()
        occurrences = counts.sum(0) + counts.sum(1)
        seen = occurrences > 0
        return {
            "loss": self.loss,
            "acc": float(counts.trace() / counts.sum()),
            "macro_f1": float((2 * counts.diagonal()[seen] / occurrences[seen]).mean()),
            **({} if self.roc_auc is None else {"roc_auc": self.roc_auc}),
        }

    def details(self, names: list[str]) -> dict[str, float]:
        """Precision, recall, F1 and support, under keys such as ``recall/<class>``."""
        hits, support, predicted = (
            self.confusion.diag(),
            self.confusion.sum(1),
            self.confusion.sum(0),
        )
        by_name = {
            "precision": hits.double() / predicted.clamp(min=1),
            "recall": hits.double() / support.clamp(min=1),
            "f1": 2 * hits.double() / (support + predicted).clamp(min=1),
            "support": support,
        }
        return {
            f"{metric}/{name}": value
            for metric, values in by_name.items()
            for name, value in zip(names, values.tolist(), strict=True)
        }
