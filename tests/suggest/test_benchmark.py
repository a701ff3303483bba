"""The labelling benchmark pairs its repeats, and goes on where it was interrupted."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import ttest_rel

from benchmarks import labelling
from benchmarks.harness import Setup


def test_an_interrupted_run_ends_with_paired_intervals_of_all_its_repeats(tmp_path, monkeypatch):
    for name in ("RESULTS", "PLOT", "UNFINISHED"):
        monkeypatch.setattr(labelling, name, tmp_path / (name + getattr(labelling, name).suffix))
    monkeypatch.setattr(labelling, "REPEATS", {"synthetic": 3})
    seeds = []

    def fit(self, nodes):
        if self.seed not in seeds:
            seeds.append(self.seed)
            if self.seed == 2:
                raise KeyboardInterrupt
        assert len(set(nodes)) == len(nodes) and set(nodes) <= set(self.pool) - set(self.test)
        scored.append(self.seed)
        return None, float(np.mean(nodes))

    scored = []
    monkeypatch.setattr(labelling.Repeat, "fit", fit)
    with pytest.raises(KeyboardInterrupt):
        labelling.accuracy(Setup())
    row, mean = labelling.accuracy(Setup())
    assert scored.count(1) == scored.count(2) == scored.count(3) > 0
    first = pd.read_csv(labelling.RESULTS).query("budget == 3").set_index("method")["acc"]
    low, high = ttest_rel(first["suggest"], first["random"]).confidence_interval()
    expected = f"{(low + high) / 2:+.1f} ± {(high - low) / 2:.1f}"
    assert row["over random, at 3"] == mean["over random, at 3"] == expected
    assert labelling.PLOT.exists() and not labelling.UNFINISHED.exists()
