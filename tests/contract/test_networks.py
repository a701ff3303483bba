"""What every network must do, in full batches, in mini-batches and on two ranks.

A new stack joins these tests by being in ``STACKS``. Those without epochs are in test_direct.py.
"""

import pytest

from d2gcn_pl.nn import STACKS
from d2gcn_pl.nn.direct import DirectNetwork
from tests.contract.contract import check_contract, in_every_mode

DIRECT = [name for name, kind in STACKS.items() if issubclass(kind, DirectNetwork)]
OWN = "examples.own_network.Repelling"
NETWORKS = {name: [f"--model.stack={name}"] for name in STACKS if name not in DIRECT}
NETWORKS |= {f"{name} alone": [*NETWORKS[name], "--data.negatives=null"] for name in ("mlp", "gat")}
NETWORKS["sage with nearby negatives"] = [
    *NETWORKS["sage"],
    "--data.negatives.pool=dfs",
    "--model.shared_weights=false",
]
NETWORKS["relational with bands"] = [*NETWORKS["relational"], "--model.bands=4"]
PATHS = ["torch_geometric.nn.GraphSAGE", "torch_geometric.nn.GAT", OWN]
NETWORKS |= {path.rpartition(".")[2]: [f"--model.network={path}"] for path in PATHS}
GRAPH = [
    "--data.graph=synthetic",
    "--data.synthetic.num_nodes=240",
    "--data.synthetic.num_classes=3",
    "--data.synthetic.num_features=12",
    "--data.synthetic.noise=0.3",
    "--data.synthetic.homophily=0.9",
]


@in_every_mode
@pytest.mark.parametrize("name", NETWORKS)
def test_the_contract(name, mode, tmp_path):
    own = OWN if OWN in NETWORKS[name][0] else None
    reported = check_contract([*GRAPH, *NETWORKS[name]], mode, tmp_path, own)
    assert reported["test/acc"] > 0.8  # where a third would be chance
