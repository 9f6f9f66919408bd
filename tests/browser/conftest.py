import os
import subprocess
import urllib.request
from contextlib import suppress

import pytest
from driving import CHROMIUM
from playwright.sync_api import expect, sync_playwright
from support import COMMAND, free_port, until

expect.set_options(timeout=90_000)
LOCAL = "http://127.0.0.1:", "http://hub.localhost:", "blob:", "data:"  # Chromium takes *.localhost as loopback
NO_OTHER_HOST = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE hub.localhost"


@pytest.fixture(scope="session")
def browser():
    if not CHROMIUM and not os.environ.get("CI"):
        pytest.skip("Chromium is neither on PATH nor named by CHROMIUM")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=["--disable-gpu", NO_OTHER_HOST])


@pytest.fixture
def visit(browser):
    """Opens a page as a new visitor. No page may throw, show a traceback or ask anything of another host."""
    contexts, faults = [], []

    def note(request):  # to intercept requests would turn off the browser's cache
        if not request.url.startswith(LOCAL):
            faults.append(request.url)

    def open_page(url, **options):
        contexts.append(browser.new_context(**{"viewport": {"width": 1280, "height": 720}} | options))
        contexts[-1].on("request", note)
        page = contexts[-1].new_page()
        page.set_default_timeout(90_000)
        page.on("pageerror", lambda error: faults.append(error))
        page.goto(url)
        return page

    yield open_page
    for context in contexts:
        faults += [text for page in context.pages for text in page.get_by_test_id("stException").all_inner_texts()]
        context.close()
    assert not faults


class Server:
    def __init__(self, *flags, program=(*COMMAND, "serve", "--port"), base=""):
        port = free_port()
        self.command = [*program, str(port), *flags]
        self.url = f"http://127.0.0.1:{port}{base}"
        self.start()

    def start(self):
        self.process = subprocess.Popen(self.command, stdout=subprocess.PIPE, text=True)
        until(self.answers)

    def answers(self):
        with suppress(OSError), urllib.request.urlopen(f"{self.url}/_stcore/health"):
            return True

    def stop(self):
        self.process.kill()
        self.process.communicate()


@pytest.fixture
def serve(home):
    servers = []

    def start(*flags, **options):
        servers.append(Server(*flags, **options))
        return servers[-1]

    yield start
    for server in servers:
        if server.process.poll() is None:
            server.stop()
