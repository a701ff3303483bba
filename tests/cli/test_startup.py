import os
import subprocess
import sys

import pytest


def python(code, folder):
    return subprocess.run([sys.executable, "-c", code], cwd=folder, capture_output=True, text=True)


def test_the_top_level_help_loads_no_library(request):
    code = """
import atexit, sys
from d2gcn_pl.cli.main import main
atexit.register(lambda: print({"torch", "numpy", "yaml"} & set(sys.modules)))
main(["--help"])
"""
    assert python(code, request.config.rootpath).stdout.endswith("set()\n")


def test_a_quiet_end_keeps_errors_exit_handlers_and_open_files(request, tmp_path):
    (tmp_path / "library.py").write_text(f"""
import atexit, gc, sys
atexit.register(print, "handler", file=sys.stderr)
def main():
    global file
    file = open({str(tmp_path / "unclosed")!r}, "w")
    file.write("kept")
    raise KeyError(gc.isenabled())
""")
    code = f"""
import sys
from d2gcn_pl import startup
sys.path.append({str(tmp_path)!r})
startup.call("library", "main")
"""
    process = python(code, request.config.rootpath)
    assert process.returncode == 1
    assert process.stderr.endswith("KeyError: True\nhandler\n")
    assert (tmp_path / "unclosed").read_text() == "kept"


@pytest.mark.slow
def test_predicting_and_inspecting_load_no_library_that_they_can_do_without(cli, request, tmp_path):
    shop = request.config.rootpath / "examples" / "shop"
    cli("fit", f"--data.graph={shop}", "--trainer.max_epochs=1", "--trainer.default_root_dir=run")
    code = f"""
import os, sys, pandas, d2gcn_pl
from d2gcn_pl.cli.main import main
os.chdir({str(tmp_path)!r})
best = "--ckpt_path=run/checkpoints/best.ckpt"
assert not main(["predict", best]) and not main(["predict", best, "--nodes=[0389, 1224]"])
assert not main(["inspect", "--data.graph={shop}"])
nodes = pandas.read_csv("{shop}/nodes.csv")[:1].assign(id="new")
assert len(d2gcn_pl.load("run").predict_new(nodes)) == 1
print({{"pytorch_lightning", "torch_geometric", "torchmetrics", "sklearn"}} & set(sys.modules))
"""
    process = python(code, request.config.rootpath)
    assert process.stdout.endswith("set()\n"), process.stderr
    assert "Warning" not in process.stderr


@pytest.mark.slow
@pytest.mark.parametrize("buffering", [[], ["-u"]])
def test_a_reader_that_stops_early_is_no_error(request, buffering):
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, *buffering, "-m", "d2gcn_pl", "inspect", "--data.graph=synthetic"]
    pipes = {"stdout": writer, "stderr": subprocess.PIPE}
    process = subprocess.run(command, cwd=request.config.rootpath, text=True, **pipes)
    os.close(writer)
    assert (process.returncode, process.stderr) == (0, "")
