import json

import pytest

from d2gcn_pl.cli import inspect
from d2gcn_pl.errors import InputError


@pytest.fixture
def run(tmp_path):
    (tmp_path / "nodes.csv").write_text(
        "id,label,size,age,split\na,x,1.5,1,train\nb,y,2,2,val\nc,,4,3,\n"
    )
    (tmp_path / "edges.csv").write_text("source,target\na,b\nb,a\nc,b\n")
    flags = ["--data.graph", str(tmp_path), "--data.files.ignore_columns", "[Age]"]
    return lambda output: inspect.main("inspect", [*flags, "--output", str(output)])


def test_the_report_is_written_and_replaced_even_beside_the_graph(run, tmp_path):
    for _ in range(2):
        run(tmp_path / "report.json")
    expected = {
        "nodes": 3,
        "edges": 2,
        "features": 1,
        "directed": True,
        "weighted": False,
        "task": "classes",
        "classes": ["x", "y"],
        "labelled": 2,
        "split": {"train": 1, "val": 1, "test": 0},
        "columns": {
            "id": "id",
            "label": "label",
            "split": "split",
            "size": "feature",
            "age": "ignored",
        },
    }
    found = json.loads((tmp_path / "report.json").read_text())
    assert {key: found[key] for key in expected} == expected


@pytest.mark.parametrize("name", ["mine.json", "nodes.csv", "mine.json/report.json"])
def test_no_other_file_is_replaced(run, tmp_path, name):
    (tmp_path / "mine.json").write_text('{"nodes": 3}')
    before = {path: path.read_bytes() for path in tmp_path.glob("*.*")}
    with pytest.raises(InputError, match=r"--output|\.json\.$"):
        run(tmp_path / name)
    assert {path: path.read_bytes() for path in tmp_path.glob("*.*")} == before
