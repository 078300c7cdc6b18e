import json
import sys

import nbformat
import pytest
from nbclient import NotebookClient
from traitlets.config import Config

from support import ROOT


@pytest.mark.parametrize(
    "name", ["1-quick-start", "2-pixels-and-objects", "3-false-alarms", "4-training-loop", "5-sign-off"]
)
def test_notebook_runs_cleanly_and_draws(name, tmp_path, monkeypatch):
    notebook = nbformat.read(ROOT / "notebooks" / f"{name}.ipynb", as_version=4)
    cells = [cell for cell in notebook.cells if cell.cell_type == "code"]
    assert not any(cell.outputs for cell in cells), "it is stored without outputs"

    for folder in ("configs", "data"):
        (tmp_path / folder).symlink_to(ROOT / folder)
    (tmp_path / "notebooks").mkdir()
    # A kernel of this very interpreter, whichever others are installed.
    kernel = tmp_path / "kernels" / "tested"
    kernel.mkdir(parents=True)
    argv = [sys.executable, "-m", "ipykernel_launcher", "-f", "{connection_file}"]
    (kernel / "kernel.json").write_text(json.dumps({"argv": argv, "language": "python"}))
    for variable in ("JUPYTER_PATH", "JUPYTER_RUNTIME_DIR", "IPYTHONDIR"):
        monkeypatch.setenv(variable, str(tmp_path))
    monkeypatch.delenv("MPLBACKEND", raising=False)
    NotebookClient(
        notebook,
        kernel_name="tested",
        timeout=300,
        config=Config({"KernelManager": {"ip": "127.0.0.1"}}),
        resources={"metadata": {"path": tmp_path / "notebooks"}},
    ).execute()
    nbformat.write(notebook, tmp_path / "executed.ipynb")

    for cell in cells:
        assert not [output.text for output in cell.outputs if output.get("name") == "stderr"]
        drawn = any("image/png" in output.get("data", ()) for output in cell.outputs)
        assert drawn == ("plt.subplots" in cell.source)
