"""New nodes and edges that are joined to a graph for one prediction."""
