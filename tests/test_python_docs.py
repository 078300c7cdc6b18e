import re
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]


def test_the_examples_run_in_order(tmp_path, monkeypatch):
    for folder in ("configs", "data"):
        (tmp_path / folder).symlink_to(ROOT / folder)
    monkeypatch.chdir(tmp_path)
    page, names = (ROOT / "docs" / "python.md").read_text(encoding="utf-8"), {}
    for example in re.findall(r"```python\n(.*?)```", page, re.S):
        exec(example, names)
    compared = names["pair"]["pixel"]["differences"]["roc_auc"]
    scored = [run.summary["overall"]["pixel"]["roc_auc"] for run in names["runs"]]
    assert [compared["baseline"], compared["other"]] == scored
    assert names["urban"].sizes["point"] > 0
