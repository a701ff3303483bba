import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics

from d2gcn_pl.ranks import ALONE
from d2gcn_pl.tasks.scores import Scores


@given(classes=st.integers(2, 9), nodes=st.integers(2, 60), seed=st.integers(0, 999))
def test_scores_equal_scikit_learns(classes, nodes, seed):
    torch.manual_seed(seed)
    logits, y = torch.randn(nodes, classes), torch.randint(classes, (nodes,))
    scores, guess, labels = Scores(logits, y, ALONE), logits.argmax(1), list(range(classes))
    summary, by_class = scores.summary(), scores.details(labels)
    assert summary["acc"] == pytest.approx(metrics.accuracy_score(y, guess))
    assert summary["macro_f1"] == pytest.approx(metrics.f1_score(y, guess, average="macro"))
    expected = metrics.log_loss(y, logits.double().softmax(1), labels=labels)
    assert summary["loss"] == pytest.approx(expected)
    theirs = metrics.precision_recall_fscore_support(
        y, guess, labels=labels, average=None, zero_division=0
    )
    for name, values in zip(("precision", "recall", "f1", "support"), theirs, strict=True):
        assert [by_class[f"{name}/{label}"] for label in labels] == pytest.approx(values)


@pytest.mark.parametrize("scale", [0.01, 1, 300])
def test_roc_auc_holds_with_ties_and_confident_logits(scale):
    torch.manual_seed(0)
    y = torch.randint(2, (300,))
    margins = (y + torch.randn(300)).round(decimals=1) * scale
    summary = Scores(torch.stack([0 * margins, margins], 1), y, ALONE).summary()
    assert summary["roc_auc"] == pytest.approx(metrics.roc_auc_score(y, margins))
