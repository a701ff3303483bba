"""How well scores put the positive nodes first, and where to cut them."""

import numpy as np

MIN_FOR_THRESHOLD = 5  # positives, and as many negatives


class Ranking:
    """One sort gives average precision, ROC-AUC and the threshold, with tied scores as one step.

    Args:
        scores: a number for each node.
        is_positive: a mask with at least one positive.
    """

    def __init__(self, scores: np.ndarray, is_positive: np.ndarray) -> None:
        self._all, self._positive = np.sort(scores), np.sort(scores[is_positive])
        self.positives, self.negatives = len(self._positive), len(scores) - len(self._positive)
        # Cutting just below each positive's score flags this many nodes, with this many hits.
        self._flagged = len(scores) - self._all.searchsorted(self._positive)
        self._hits = self.positives - self._positive.searchsorted(self._positive)

    def average_precision(self) -> float:
        return float((self._hits / self._flagged).sum()) / self.positives

    def roc_auc(self) -> float:
        """The Mann-Whitney statistic. It needs a negative."""
        below, up_to = (
            len(self._all) - self._flagged,
            self._all.searchsorted(self._positive, "right"),
        )
        pairs_won = int((below + up_to).sum()) - self.positives**2
        return pairs_won / (2 * self.positives * self.negatives)

    def threshold(self) -> float | None:
        """The cut with the best F1, halfway between two scores, if there are nodes enough."""
        if min(self.positives, self.negatives) < MIN_FOR_THRESHOLD:
            return None
        best = (self._hits / (self._flagged + self.positives)).argmax()
        lowest, passed_over = float(self._positive[best]), len(self._all) - self._flagged[best]
        return (lowest + float(self._all[passed_over - 1])) / 2 if passed_over else lowest - 1
