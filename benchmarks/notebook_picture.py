"""Runs a leaking notebook in JupyterLab, in a real browser, and saves docs/notebook.png.

This Python needs jupyterlab beside stanch and Playwright. The server listens on loopback only.
"""

import json
import os
import secrets
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from playwright.sync_api import sync_playwright

PICTURE = Path(__file__).parent.parent / "docs" / "notebook.png"
CELLS = [
    "%load_ext stanch\nimport time, numpy as np\n"
    "frames, history = np.ones((3000, 84, 84), np.float32), []",
    "for step in range(2400):\n    batch = frames[step : step + 2] * 0.5\n"
    "    history.append(batch); time.sleep(0.02)",
    "%stanch",
]
SETTINGS = ["--no-browser", "--allow-root", "--ip=127.0.0.1", "--LabApp.expose_app_in_browser=True"]
SETTINGS += ["--LabApp.news_url=None", "--LabApp.extension_manager=readonly"]
SETTINGS += ["--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate"]


def write_notebook(path: Path) -> None:
    common = {"cell_type": "code", "metadata": {}, "outputs": [], "execution_count": None}
    cells = [common | {"id": f"c{n}", "source": source} for n, source in enumerate(CELLS)]
    about = {"kernelspec": {"name": "python3", "display_name": "Python 3", "language": "python"}}
    path.write_text(
        json.dumps({"cells": cells, "metadata": about, "nbformat": 4, "nbformat_minor": 5})
    )


def photograph(address: str) -> None:
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1150, "height": 1450})
        page.set_default_timeout(180_000)
        page.goto(address)
        page.get_by_text("| Idle").wait_for()
        page.get_by_role("button", name="No", exact=True).click()  # This declines Jupyter's news.
        for command in ("application:toggle-left-area", "notebook:run-all-cells"):
            page.evaluate("name => void window.jupyterapp.commands.execute(name)", command)
        page.get_by_text("stanch: LEAK").wait_for()
        report = page.frame_locator("iframe[title=stanch]")
        report.get_by_text("Cell In[2], line 3").first.wait_for()
        report.locator("#past svg").first.wait_for()
        page.get_by_text("%load_ext").first.scroll_into_view_if_needed()
        page.screenshot(path=PICTURE)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, socket.create_server(("127.0.0.1", 0)) as free:
        port, token = free.getsockname()[1], secrets.token_hex()
        free.close()
        write_notebook(Path(folder, "train.ipynb"))
        homes = ("XDG_STATE_HOME", "JUPYTER_CONFIG_DIR", "JUPYTER_RUNTIME_DIR", "IPYTHONDIR")
        env = os.environ | {name: f"{folder}/.{name}" for name in homes} | {"JUPYTER_TOKEN": token}
        command = [sys.executable, "-m", "jupyterlab", f"--port={port}", *SETTINGS]
        with subprocess.Popen(command, cwd=folder, env=env, stderr=subprocess.DEVNULL) as server:
            try:
                while server.poll() is None and socket.socket().connect_ex(("127.0.0.1", port)):
                    time.sleep(0.5)
                photograph(f"http://127.0.0.1:{port}/lab/tree/train.ipynb?token={token}")
            finally:
                server.terminate()


if __name__ == "__main__":
    main()
