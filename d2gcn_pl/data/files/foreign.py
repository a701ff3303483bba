"""The formats that are known but not read, and how to convert each."""

from pathlib import Path

from d2gcn_pl.errors import InputError

_TO_EDGES = "convert it with networkx: nx.to_pandas_edgelist({}).to_csv('edges.csv', index=False)"
_TRUST = "which is never loaded here, as loading can run code. If you trust it, load it yourself"
_PICKLE = f"a pickle, {_TRUST}, and give the graph to d2gcn_pl.fit or save its tables as CSV"
_PANDAS = "; convert it with pandas: pd.{}(PATH).to_csv(..., index=False)"
ADJACENCY_LIST_HINT = "If a row lists all of a node's neighbours, end the file's name in .adjlist."
FOREIGN = {
    ".net": "a Pajek file; " + _TO_EDGES.format("nx.read_pajek(PATH)"),
    ".adjlist": "an adjacency list; " + _TO_EDGES.format("nx.read_adjlist(PATH)"),
    ".dot": "a Graphviz file; " + _TO_EDGES.format("nx.nx_pydot.read_dot(PATH)"),
    ".pt": f"a PyTorch pickle, {_TRUST} with torch.load, and give the Data to d2gcn_pl.fit or "
    "save its arrays with np.savez",
    ".pkl": _PICKLE,
    ".xls": "an old Excel workbook; save it as xlsx",
    ".ods": "an OpenDocument spreadsheet; save it as xlsx",
    ".gephi": "a Gephi project; export the graph from Gephi as GEXF",
    ".cys": "a Cytoscape session; export the network from Cytoscape as GraphML",
    ".rds": "an R object; save its tables in R with write.csv",
    ".h5": "an HDF5 file; read its arrays with h5py, and save them with np.savez",
    ".feather": "a Feather file" + _PANDAS.format("read_feather"),
    ".dta": "a Stata file" + _PANDAS.format("read_stata"),
    ".xml": "XML; if it is GraphML or GEXF, end its name in .graphml or .gexf",
    ".emb": "a word2vec file; remove its first line, and call it features.txt",
    ".zip": "an archive; unpack it, and give its folder",
}
_WHOLE = ".net", ".adjlist", ".dot", ".gephi", ".cys", ".xml", ".zip"
_SAME = {".net": ".paj", ".dot": ".gv", ".pt": ".pth", ".pkl": ".pickle .gpickle .joblib"}
_SAME |= {".rds": ".rda .rdata", ".h5": ".hdf5 .h5ad", ".zip": ".tar .tgz .7z .bz2 .xz .zst"}
FOREIGN |= {other: FOREIGN[first] for first, others in _SAME.items() for other in others.split()}
# These hold a whole graph, or everything. Beside a graph that can be read, they are its source.
COPIES = {kind for kind in FOREIGN if FOREIGN[kind] in map(FOREIGN.get, _WHOLE)}


def refusal(path: Path, kind: str) -> InputError:
    """Say what a file with the suffix ``kind`` is, and how to convert it."""
    advice = FOREIGN[kind].replace("PATH", repr(path.name))
    return InputError(f"Cannot read {path.name}: it is {advice}.")


def pickled_arrays(path: Path) -> InputError:
    """Refuse a file of NumPy's that holds Python objects."""
    return InputError(
        f"Cannot read {path.name}: it holds a pickle, {_TRUST} with np.load(..., allow_pickle=True)"
        ", and save plain arrays with np.savez, or give a dict of them to d2gcn_pl.fit."
    )
