"""D2GCNConv under PyG's own NeighborLoader, which needs pyg-lib or torch-sparse.

Negatives are a second edge type with their own fan-out. Whole-graph degrees go to the layers, or
they would normalise by the sub-graph's.
"""

import torch
from torch import Tensor
from torch_geometric.data import HeteroData
from torch_geometric.loader import NeighborLoader

from d2gcn_pl import D2GCNConv, GraphDataModule, draw_negatives

LINKS, NEGATIVES = ("node", "links", "node"), ("node", "repels", "node")


class Net(torch.nn.Module):
    def __init__(self, features: int, classes: int) -> None:
        super().__init__()
        self.first, self.second = D2GCNConv(features, 64), D2GCNConv(64, classes)

    def forward(self, data: HeteroData) -> Tensor:
        edges, nodes = (data[LINKS].edge_index, data[NEGATIVES].edge_index), data["node"]
        hidden = self.first(nodes.x, *edges, degree=nodes.degree).relu()
        return self.second(hidden, *edges, degree=nodes.degree)


def main(epochs: int = 10) -> float:
    graph, data = GraphDataModule("synthetic").graph, HeteroData()
    data["node"].update({"x": graph.x, "y": graph.y, "degree": graph.adjacency.degree})
    data[LINKS].edge_index = graph.adjacency.edge_index()
    model = Net(graph.num_features, graph.num_classes)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01)

    for epoch in range(epochs):
        data[NEGATIVES].edge_index = draw_negatives(data[LINKS].edge_index, graph.x, seed=epoch)
        fanouts, seeds = {LINKS: [10, 10], NEGATIVES: [-1, -1]}, ("node", graph.splits["train"])
        for batch in NeighborLoader(data, fanouts, seeds, batch_size=256, shuffle=True):
            size = batch["node"].batch_size
            loss = torch.nn.functional.cross_entropy(model(batch)[:size], batch["node"].y[:size])
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()

    with torch.no_grad():
        return float((model(data).argmax(1) == graph.y)[graph.splits["val"]].float().mean())


if __name__ == "__main__":
    print(f"validation accuracy {main():.3f}")
