import os
import subprocess
import urllib.request
from contextlib import suppress

import pytest
import warm_start
from driving import CHROMIUM
from playwright.sync_api import expect, sync_playwright
from support import COMMAND, free_port, until

expect.set_options(timeout=90_000)
LOCAL = "http://127.0.0.1:", "http://hub.localhost:", "blob:", "data:", "file:"  # *.localhost is loopback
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
    """The app. Given flags or a program, it is started as a user would start it, and its output can be read."""

    def __init__(self, *flags, program=None, base=""):
        self.port, self.flags, self.program = free_port(), flags, program
        self.url = f"http://127.0.0.1:{self.port}{base}"
        self.start()

    def start(self):
        if self.flags or self.program:
            words = [*(self.program or [*COMMAND, "serve", "--port"]), str(self.port), *self.flags]
            self.process = subprocess.Popen(words, stdout=subprocess.PIPE, text=True)
            self.wait = self.process.communicate
        else:
            self.process = warm_start.start("explorer", "serve", "--port", self.port)
            self.wait = self.process.join
        until(self.answers)

    def answers(self):
        with suppress(OSError), urllib.request.urlopen(f"{self.url}/_stcore/health"):
            return True

    def stop(self):
        self.process.kill()
        self.wait()


@pytest.fixture
def serve(home):
    servers = []

    def start(*flags, **options):
        servers.append(Server(*flags, **options))
        return servers[-1]

    yield start
    for server in servers:
        server.stop()
