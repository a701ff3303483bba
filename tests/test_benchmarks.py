"""The benchmark command merges its parts, judges the targets and rewrites the page."""

import pytest

from benchmarks import kernels, report, targets
from benchmarks.__main__ import ALL_PARTS, main

PAGE = "Before.\n<!-- logdet -->\nold\n<!-- /logdet -->\n<!-- k_dpp -->\nkept\n<!-- /k_dpp -->\n"


def part(*rows, gpu="none"):
    return {"machine": {"GPU": gpu}, "rows": list(rows)}


def judged(name, measured):
    pairs = zip(targets.TARGETS, targets.verdicts({name: measured}), strict=True)
    return [(row["measured"], row["result"]) for target, row in pairs if target.part == name]


@pytest.fixture
def page(tmp_path, monkeypatch):
    monkeypatch.setattr(report, "RESULTS", tmp_path / "results.json")
    monkeypatch.setattr(report, "PAGE", tmp_path / "page.md")
    monkeypatch.setattr(kernels, "cpu_logdet", lambda setup: [{"n": 4, "ratio": 1234.5}])
    report.PAGE.write_text(PAGE)
    return report.PAGE


def test_a_table_has_every_column():
    rows = [{"a": 1234.5, "b": True}, {"a": 0.012345, "c": "text"}]
    assert report.table(rows).splitlines() == [
        "| a | b | c |",
        "| --- | --- | --- |",
        "| 1,234 | yes |  |",
        "| 0.0123 |  | text |",
    ]


def test_a_part_replaces_only_its_own_figures(page):
    report.record("mad", part({"rows": 1}))
    report.record("logdet", part({"n": 99}))
    main(["--only", "logdet"])
    assert {name: own["rows"] for name, own in report.recorded().items()} == {
        "mad": [{"rows": 1}],
        "logdet": [{"n": 4, "ratio": 1234.5}],
    }
    assert "torch" in report.recorded()["logdet"]["machine"]["versions"]
    assert page.read_text() == PAGE.replace(
        "old", "\n| n | ratio |\n| --- | --- |\n| 4 | 1,234 |\n"
    )


def test_a_wrong_part_fails_the_run_but_not_the_others(page, monkeypatch):
    def wrong(setup):
        raise AssertionError

    monkeypatch.setattr(kernels, "cpu_k_dpp", wrong)
    with pytest.raises(SystemExit, match=r"failed.*k_dpp"):
        main(["--only", "k_dpp", "logdet"])
    assert list(report.recorded()) == ["logdet"]


def test_a_quick_run_writes_nothing(page, capsys):
    main(["--quick", "--only", "logdet"])
    assert "| 4 | 1,234 |" in capsys.readouterr().out
    assert page.read_text() == PAGE and not report.RESULTS.exists()


def test_epoch_targets_take_the_mean_and_the_worst_of_their_own_graphs():
    ratios = dict.fromkeys(targets.EPOCH_GRAPHS, 3) | {"Cora": 1, "CS": 9, "other": 0.01}
    rows = [{"graph": name, "ratio to its best": ratio} for name, ratio in ratios.items()]
    assert judged("epoch", part(*rows)) == [("3×", "met"), ("1×", "**missed**")]
    assert judged("epoch", part(*rows[1:])) == [("not measured", "")] * 2


def test_an_upper_limit_takes_the_largest():
    rows = [{"time ratio": 9, "memory ratio": 12}, {"time ratio": 12.5, "memory ratio": 1}]
    assert judged("growth", part(*rows)) == [("12.5×", "**missed**"), ("12×", "met")]


def test_the_rate_counts_on_an_h100_alone():
    row = {"n": 32, "ratio": 50, "million draws a second": 11}
    assert judged("gpu_k_dpp", part(row, gpu="NVIDIA H100"))[1] == ("11 million", "met")
    assert judged("gpu_k_dpp", part(row, gpu="NVIDIA A100"))[1] == ("not measured", "")


def test_the_docs_have_a_place_for_each_part_and_show_the_recorded_figures():
    text = report.PAGE.read_text(encoding="utf-8")
    for name in [*ALL_PARTS, "targets", "machines"]:
        assert text.count(f"<!-- {name} -->") == text.count(f"<!-- /{name} -->") == 1
    assert report.filled(text, report.recorded()) == text
