from functools import cache, partial

import pytest
from hypothesis import settings

from support import ROOT, missing
from support.browsers import launch
from support.slurm import is_private_slurm

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=40)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared_data():
    """Real files with known answers, kept beside the checkout."""
    folder = ROOT.parent / "shared" / "data"
    if not folder.is_dir():
        missing("../shared/data")
    return folder


@pytest.fixture(scope="module")
def browser_named():
    """It ends with the module, as Playwright's event loop would get in the way of Dask's and Jupyter's."""
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield cache(partial(launch, playwright))


@pytest.fixture
def browser(request, browser_named):
    return browser_named(getattr(request, "param", "chromium"))


def pytest_runtest_setup(item):
    if item.get_closest_marker("slurm") and not is_private_slurm():
        missing("a private Slurm on loopback")


@pytest.fixture
def score(tmp_path):
    """Run scenes, or one scene given as a dict, into a fresh folder with no report."""
    import scenescore

    def run(scenes, **config):
        scenes = [scenes] if isinstance(scenes, dict) else scenes
        return scenescore.run({"scenes": scenes, "output": tmp_path / "run", "report": False, **config})

    return run


@pytest.fixture
def cli(capsys, monkeypatch, tmp_path):
    """Call the command line in this process, from a temporary folder. Gives status, output and errors."""
    from scenescore.cli import call

    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        status = call([str(argument) for argument in arguments])
        return status, *capsys.readouterr()

    return run
