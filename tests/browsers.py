"""Fixtures that start Chromium and Firefox, and helpers for Firefox's Marionette client."""

import json
import os
import shutil
import subprocess

import pytest


@pytest.fixture(scope="session")
def browser():
    chromium = shutil.which("chromium")
    if not chromium:
        pytest.skip("needs chromium on the PATH")
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=30_000)  # allow for a heavily loaded machine
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=chromium, chromium_sandbox=os.geteuid() != 0
        )


@pytest.fixture(scope="module")
def firefox(tmp_path_factory):
    program = shutil.which("firefox-esr")
    if not program:
        pytest.skip("needs firefox-esr on the PATH")
    from marionette_driver import Wait
    from marionette_driver.marionette import Marionette

    directory = tmp_path_factory.mktemp("firefox")
    prefs = {
        "marionette.port": 0,
        "services.settings.server": "data:,#remote-settings-dummy/v1",
        "browser.download.folderList": 2,
        "browser.download.dir": str(directory),
        "browser.download.alwaysOpenPanel": False,
    }
    lines = [
        f"user_pref({json.dumps(name)}, {json.dumps(value)});\n" for name, value in prefs.items()
    ]
    (directory / "user.js").write_text("".join(lines))
    command = [program, "--headless", "--marionette", "--no-remote", "--profile", directory]
    with subprocess.Popen(command) as process:
        try:
            active = directory / "MarionetteActivePort"
            port = Wait(None, 60, interval=0.1).until(
                lambda _: active.exists() and active.read_text()
            )
            client = Marionette(port=int(port))
            client.start_session()
            client.timeout.implicit = 30
            client.set_window_rect(width=1280, height=900)
            client.downloads = directory
            yield client
            client.delete_session()
        finally:
            process.terminate()


def find_element(firefox, selector):
    return firefox.find_element("css selector", selector)


def wait_for_text(firefox, selector, text):
    from marionette_driver import Wait

    script = "return document.querySelector(arguments[0])?.textContent ?? ''"
    Wait(firefox, 30).until(
        lambda _: text in firefox.execute_script(script, [selector]),
        message=f"{selector} lacks {text}",
    )
