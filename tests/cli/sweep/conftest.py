import numpy as np
import pytest
from matplotlib.axes import Axes

from d2gcn_pl.search import workers
from tests.cli.jobs import CONTEXT


@pytest.fixture
def forked(monkeypatch):
    """Workers that start without importing anything."""
    monkeypatch.setattr(workers.multiprocessing, "get_context", lambda method: CONTEXT)


@pytest.fixture
def lines(monkeypatch):
    """The label, means and error bars of each line that is plotted."""
    drawn, errorbar = [], Axes.errorbar

    def recorded(axes, x, y, bars, **style):
        drawn.append((style["label"], np.round([y, bars], 3).tolist()))
        return errorbar(axes, x, y, bars, **style)

    monkeypatch.setattr(Axes, "errorbar", recorded)
    return drawn
