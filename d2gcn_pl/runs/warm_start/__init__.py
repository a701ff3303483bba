"""``fit --init_from``: starting from an earlier model, on a graph that may have changed."""
