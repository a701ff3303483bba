import subprocess
import sys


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
