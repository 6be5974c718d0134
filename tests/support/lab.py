"""A real JupyterLab on loopback, and a notebook open in Chromium."""

import json
import os
import secrets
import shutil
import subprocess
import sys
from pathlib import Path
from urllib.parse import quote

from playwright.sync_api import expect

from support.unattended import write_notebook
from support.waiting import until

CHROMIUM_FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-first-run",
    "--disable-quic",
]


def launch_chromium(playwright):
    """The one on PATH, or else the one that `playwright install chromium` brings."""
    names = ("chromium", "chromium-browser", "google-chrome")
    path = next(filter(None, map(shutil.which, names)), None)
    return playwright.chromium.launch(executable_path=path, args=CHROMIUM_FLAGS)


class Lab:
    def __init__(self, folder, python=sys.executable):
        self.folder, self._token = folder, secrets.token_hex(16)
        runtime = folder / ".runtime"
        self.set_user_setting("@jupyterlab/apputils-extension:notification", fetchNews="false")
        self._process = subprocess.Popen(
            [
                *(python, "-m", "jupyterlab", "--no-browser", "--allow-root"),
                *("--ip=127.0.0.1", "--port=0", f"--IdentityProvider.token={self._token}"),
                "--LabApp.news_url=None",
                "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
                "--LabApp.extension_manager=readonly",
                "--LabApp.expose_app_in_browser=True",
            ],
            cwd=folder,
            env=os.environ | {"JUPYTER_RUNTIME_DIR": str(runtime)},
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
        info = runtime / f"jpserver-{self._process.pid}.json"
        until(lambda: info.exists() and info.read_text().endswith("}"), what="JupyterLab")
        self._port = json.loads(info.read_text())["port"]

    @staticmethod
    def set_user_setting(plugin, **values):
        package, name = plugin.split(":")
        folder = Path(os.environ["JUPYTER_CONFIG_DIR"], "lab", "user-settings", package)
        folder.mkdir(parents=True, exist_ok=True)
        (folder / f"{name}.jupyterlab-settings").write_text(json.dumps(values))

    def write(self, name, *sources):
        return write_notebook(self.folder / name, *sources)

    def open(self, page, name):
        page.goto(f"http://127.0.0.1:{self._port}/lab/tree/{quote(name)}?token={self._token}")
        return OpenNotebook(page)

    def close(self):
        self._process.terminate()
        self._process.wait(60)


class OpenNotebook:
    PANEL = "window.jupyterapp.shell.currentWidget"

    def __init__(self, page):
        self.page = page
        self.ready()

    def ready(self):
        kernel = "window.jupyterapp?.shell.currentWidget?.sessionContext?.session?.kernel"
        self.page.wait_for_function(
            f"{kernel}?.status === 'idle' && {kernel}.connectionStatus === 'connected'"
        )

    def command(self, name, **arguments):
        self.page.evaluate("([n, a]) => void jupyterapp.commands.execute(n, a)", [name, arguments])

    def cell(self, index):
        return self.page.locator(f'.jp-Cell[data-windowed-list-index="{index}"]')

    def send(self, index):
        self.page.evaluate(f"void ({self.PANEL}.content.activeCellIndex = {index})")
        self.page.evaluate(f"{self.PANEL}.content.activeCell.model.executionCount = null")
        self.command("notebook:run-cell")
        return self.cell(index)

    def run(self, *indexes):
        for index in indexes:
            self.send(index)
            self.page.wait_for_function(f"{self.PANEL}.content.activeCell.model.executionCount > 0")
        return self.cell(indexes[-1])

    def recover_from_death(self):
        dialog = self.page.locator(".jp-Dialog")
        expect(dialog).to_contain_text("died")
        dialog.get_by_role("button").last.click()
        self.ready()


def row(scope, number):
    return scope.locator(f'[data-step="{number}"]')


def button(scope, name):
    return scope.get_by_role("button", name=name, exact=True)
