"""Rewrites the generated parts of the documentation."""

from d2gcn_pl.atomic import write_text
from docs.generate import api, few_labels, readme

for page in (readme, few_labels, api):
    write_text(page.PATH, page.render())
