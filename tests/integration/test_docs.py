"""The manual's examples run, its links lead somewhere, and it names what the program writes."""

import re
import runpy
import shlex
import shutil
from pathlib import Path

import pytest
import yaml

import scenescore
from scenescore.config.loading import load_config
from support import ROOT

PAGES = ["README.md", *sorted(str(page.relative_to(ROOT)) for page in (ROOT / "docs").rglob("*.md"))]
GUIDES = [page for page in PAGES if page.startswith("docs/guides/")]
BLOCK = re.compile(r'^```(\w*)(?: title="(.*?)")?\n(.*?)^```', re.S | re.M)
NUMBER = re.compile(r"\d[\d,]*\.\d+|\d\d[\d,]*\d")  # with decimals, or over 99


def text(page):
    return (ROOT / page).read_text(encoding="utf-8")


def examples(page, language):
    return [block for kind, _, block in BLOCK.findall(text(page)) if kind in language]


@pytest.fixture
def clone(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "configs", tmp_path / "configs")
    (tmp_path / "data").symlink_to(ROOT / "data")
    monkeypatch.chdir(tmp_path)
    return tmp_path


def shell(block, cli):
    """What the commands print. Other tests draw reports and start clusters, which take seconds each."""
    printed = ""
    for line in block.replace("\\\n", "").splitlines():
        program, *arguments = shlex.split(line, comments=True)
        if program == "cat":
            printed += Path(*arguments).read_text(encoding="utf-8")
            continue
        assert program == "scenescore"
        quickly = ["--set", "report=false", "--set", "cluster.kind=local"] if arguments[0] == "run" else []
        status, output, errors = cli(*arguments, *quickly)
        assert status == (3 if line.endswith("# exits with 3") else 0), errors
        printed += output
    return printed


def assert_quotes(quote, printed):
    """Each quoted line starts a printed one, in order. Spacing may differ, and "…" marks a gap."""
    lines = (" ".join(line.split()) for line in printed.splitlines())
    for wanted in quote.replace("…\n", "").splitlines():
        assert any(line.startswith(" ".join(wanted.split())) for line in lines), f"{wanted}\n\n{printed}"


@pytest.mark.parametrize("page", GUIDES)
def test_a_guide_prints_what_it_says(page, clone, cli, capsys, monkeypatch):
    monkeypatch.setattr("scenescore.browse.server.Site.serve", lambda site: None)
    names, printed = {}, ""
    for kind, file, block in BLOCK.findall(text(page)):
        if kind == "sh":
            printed = shell(block, cli)
        elif kind == "python":
            exec(block, names)
            printed = capsys.readouterr().out
        elif kind == "text":
            assert_quotes(block, printed)
        elif kind == "yaml":
            assert yaml.safe_load(block) == yaml.safe_load(text(file))
    quoted = NUMBER.findall("".join(examples(page, ["text"])))
    assert quoted and set(NUMBER.findall(BLOCK.sub("", text(page)))) <= set(quoted)


def test_the_python_examples_run_in_order(clone):
    names = {}
    for example in examples("README.md", ["python"]) + examples("docs/python.md", ["python"]):
        exec(example, names)
    compared = names["pair"]["pixel"]["differences"]["roc_auc"]
    scored = [run.summary["overall"]["pixel"]["roc_auc"] for run in names["runs"]]
    assert [compared["baseline"], compared["other"]] == scored
    assert names["urban"].sizes["point"] > 0


def test_the_commands_run_in_order(clone, cli):
    for name in ("old", "new"):
        scenescore.run("configs/demo.yaml", output=f"runs/{name}", settings=["report=false"])
    pages = "README.md", "docs/maps.md", "docs/decisions.md", "docs/report.md"
    lines = [line for page in pages for block in examples(page, ["", "sh"]) for line in block.splitlines()]
    commands = [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("scenescore ")]
    assert len(commands) >= 4
    for command in commands:
        status, _, errors = cli(*command)
        assert status == 0, (command, errors)


@pytest.mark.parametrize(("page", "folder"), [("README.md", "."), ("docs/config.md", "configs")])
def test_the_first_config_scores_the_demo_town(clone, page, folder):
    config = clone / folder / "example.yaml"
    config.write_text(examples(page, ["yaml"])[0], encoding="utf-8")
    result = scenescore.run(config, settings=["report=false"])
    assert result.passed
    assert len(result.summary["scenes"]) == 4


@pytest.mark.parametrize("example", [example for page in PAGES for example in examples(page, ["yaml"])])
def test_each_config_example_is_valid(example, tmp_path):
    keys, scene = yaml.safe_load(example), {"prediction": "scores.tif", "truth": "truth.gpkg"}
    config = {"scenes": [scene | keys]} if keys.keys() <= scene.keys() else {"scenes": [scene]} | keys
    (tmp_path / "example.yaml").write_text(yaml.safe_dump(config))
    assert load_config(tmp_path / "example.yaml").model_fields_set >= config.keys()


def test_the_key_tables_are_those_of_the_schema():
    assert runpy.run_path(str(ROOT / "docs" / "config_page.py"))["page"]() == text("docs/config.md")


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_to_files_and_headings(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text(page)):
        target = (ROOT / page).parent / path if path else ROOT / page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", text(target), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", one).lower().replace(" ", "-") for one in headings]


def test_the_api_page_lists_every_public_name():
    listed = re.findall(r"^::: scenescore\.(\w+)$", text("docs/api.md"), re.M)
    assert {*listed, "Config"} == set(scenescore.__all__)  # config.md describes Config


def test_every_key_of_the_summary_is_described(clone):
    summary = scenescore.run("configs/demo.yaml", settings=["report=false"]).summary
    manual = "".join(map(text, PAGES))
    views = summary["overall"].values()
    keys = {*summary, *(key for view in views for key in (*view, *view["at"][0]))}
    assert [key for key in keys if not re.search(rf"`{key}[`.]", manual)] == []
