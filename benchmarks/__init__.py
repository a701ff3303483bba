"""Speed and memory, measured beside peers. Run ``python -m benchmarks``."""

from d2gcn_pl.startup import use_huge_pages

use_huge_pages()  # as the command line does; peers get them too
