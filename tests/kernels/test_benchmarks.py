"""The GPU benchmarks and their runner work, at sizes that the interpreter can bear."""

import json

import pytest
import torch

from benchmarks import gpu, gpu_check


@pytest.fixture
def device(triton_target, monkeypatch):
    def one_run(work, **_):
        work()
        return 1.0

    monkeypatch.setattr(gpu, "seconds", one_run)
    return triton_target.device


def test_each_benchmark_gives_a_row(device):
    assert gpu.time_logdet(device, 8, 4, torch.float32)["ratio"] == 1
    assert gpu.time_k_dpp(device, 8, 4, 2)["draws/s"] == 8
    for kind in ("sparse", "dense", "smooth"):
        assert gpu.time_pools(device, 8, 4, 2, kind)["draws/s"] == 8


def test_a_wrong_answer_is_not_timed(device, monkeypatch):
    monkeypatch.setattr(
        gpu, "sample_k_dpp", lambda l, k, **_: torch.rand(l.shape[:2]).argsort() < k
    )
    with pytest.raises(AssertionError, match="do not follow"):
        gpu.time_k_dpp(device, 5000, 8, 2)


@pytest.mark.parametrize("module", [gpu, gpu_check])
def test_without_cuda_they_say_so(module, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with pytest.raises(SystemExit, match="no CUDA device"):
        module.main([])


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
