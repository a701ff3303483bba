"""The GPU benchmarks and their runner work, at sizes small enough for the interpreter."""

import json

import pytest
import torch

from benchmarks import gpu_check, kernels, targets
from benchmarks.__main__ import GPU_PARTS, main


@pytest.fixture
def device(triton_target, monkeypatch):
    def one_run(work, **_):
        work()
        return 1.0

    monkeypatch.setattr(kernels, "seconds", one_run)
    return triton_target.device


def test_each_benchmark_gives_the_row_that_its_target_reads(device):
    tables = {
        "gpu_logdet": [kernels.time_logdet(device, "triton", 8, 4, torch.float32)],
        "gpu_k_dpp": [kernels.time_k_dpp(device, "triton", 8, 4, 2)],
        "gpu_pools": [
            kernels.time_pools(device, "triton", 8, 4, 2, kind)
            for kind in ("sparse", "dense", "smooth")
        ],
    }
    assert tables.keys() | {"gpu_epoch"} == GPU_PARTS.keys()  # which needs a real card
    assert [row["million draws a second"] for row in tables["gpu_pools"]] == [8e-6] * 3
    parts = {
        name: {"machine": {"GPU": "H100"}, "rows": [rows[0] | {"n": n} for n in (4, 8, 16, 32)]}
        for name, rows in tables.items()
    }
    figures = [target.figure(parts) for target in targets.TARGETS]
    assert [figure for figure in figures if figure is not None] == [1, 1, 8e-6]


def test_a_wrong_answer_is_not_timed(device, monkeypatch):
    monkeypatch.setattr(
        kernels, "sample_k_dpp", lambda l, k, **_: torch.rand(l.shape[:2]).argsort() < k
    )
    with pytest.raises(AssertionError, match="do not follow"):
        kernels.time_k_dpp(device, "triton", 5000, 8, 2)


@pytest.mark.parametrize(("run", "args"), [(main, ["--only", *GPU_PARTS]), (gpu_check.main, [])])
def test_without_cuda_they_say_so(run, args, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with pytest.raises(SystemExit, match="no CUDA device"):
        run(args)


def test_the_check_runs_marked_tests_alone_and_reports_a_failure(tmp_path, monkeypatch):
    tests = tmp_path / "tests"
    (tests / "kernels").mkdir(parents=True)
    (tests / "test_elsewhere.py").write_text("import a_package_that_is_absent")
    (tests / "test_device.py").write_text(
        "import pytest\n"
        "@pytest.mark.gpu\n@pytest.mark.parametrize('accelerator', [True, False])\n"
        "def test_marked(accelerator): assert accelerator\n"
        "def test_unmarked(): assert False\n"
    )
    monkeypatch.setattr(gpu_check, "CHECKOUT", tmp_path)
    monkeypatch.setattr(gpu_check, "BENCHMARK_SECONDS", 0)
    monkeypatch.setattr(gpu_check, "machine", dict)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    with pytest.raises(SystemExit, check=lambda stop: stop.code == 1):
        gpu_check.main(["--json", str(tmp_path / "out.json")])
    written = json.loads((tmp_path / "out.json").read_text())
    assert written["tests"]["outcome"] == "failed"
    assert written["tests"]["counts"] == {"passed": 1, "failure": 1}
    assert written["benchmarks"]["outcome"] == "timed out"
