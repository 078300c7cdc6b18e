"""Starting the system's Chromium or Firefox for the tests of pages."""

import shutil

import pytest

from support import missing

# A test with this mark runs in each browser. Any other that asks for `browser` gets Chromium.
in_both_browsers = pytest.mark.parametrize("browser", ["chromium", "firefox"], indirect=True)


def launch(playwright, name):
    if name == "chromium":
        return playwright.chromium.launch(
            executable_path=_program("Chromium", "chromium", "chromium-browser")
        )
    # This channel drives an ordinary Firefox, where the default one needs Playwright's patched build.
    return playwright.firefox.launch(
        channel="moz-firefox",
        executable_path=_program("Firefox", "firefox-esr", "firefox"),
        firefox_user_prefs={"network.dns.disabled": True},
    )


def _program(title, *names):
    return next(filter(None, map(shutil.which, names)), None) or missing(title)
