"""How long a graph takes to load the first time, and again from the cache."""

import os
import resource
import tempfile
from functools import partial

from benchmarks.harness import Row, arguments, report, seconds
from d2gcn_pl.data.sources import Source, load_graph
from d2gcn_pl.data.synthetic import SyntheticOptions

PUBLISHED_EDGES = {"PubMed": 44_324, "CS": 81_894, "Photo": 119_081}


def measure(source: Source, edges: int) -> Row:
    load = partial(load_graph, source)
    first = seconds(load, repeats=1, warmups=0)
    graph = load()
    found = len(graph.adjacency.indices) // 2
    assert graph.store is not None and 0.999 * edges <= found <= edges
    return {
        "graph": source.graph,
        "nodes": graph.num_nodes,
        "edges": found,
        "first load (s)": first,
        "cached (ms)": 1000 * seconds(load),
        "peak so far (GiB)": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20,
    }


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--nodes", type=int, default=2_400_000, help="of the generated graph")
    args = parser.parse_args()
    options = SyntheticOptions(args.nodes, mean_degree=50, num_features=100, num_classes=47)
    cases = [(Source(name, args.root), edges) for name, edges in PUBLISHED_EDGES.items()]
    cases = cases if args.root else []
    cases.append((Source("synthetic", synthetic=options), options.num_edges))
    with tempfile.TemporaryDirectory() as os.environ["D2GCN_CACHE"]:
        rows = [measure(*case) for case in cases]
    report({"Loading": rows}, args.json)


if __name__ == "__main__":
    main()
