"""The app on another machine: through a tunnel, behind a real nginx, on a public address, and in a classroom."""

import os
import re
import shutil
import socket
import subprocess
import sys
from contextlib import closing, suppress

import psutil
import pytest
from driving import CHROMIUM, appears, button, chart, downloaded, press, section
from playwright.sync_api import expect
from support import command, compare, free_port, until

from explorer.paths import APP
from explorer.store import queue

NGINX = """
daemon off; master_process off; pid nginx.pid; events {}
http {
  access_log off;
  client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
  map $http_upgrade $upgraded { default upgrade; "" close; }
  server {
    listen 127.0.0.1:%d;
    location %s/ {
      proxy_pass %s;
      proxy_http_version 1.1;
      proxy_set_header Upgrade $http_upgrade;
      proxy_set_header Connection $upgraded;
      proxy_set_header Host %s;
    }
  }
}"""


@pytest.fixture
def nginx(tmp_path):
    if not (program := shutil.which("nginx")):
        pytest.skip("nginx is not on PATH")
    started = []

    def start(prefix, upstream, host):
        (tmp_path / "nginx.conf").write_text(NGINX % (port := free_port(), prefix, upstream, host))
        started.append(subprocess.Popen([program, "-p", tmp_path, "-c", "nginx.conf", "-e", "stderr"]))

        def listens():
            with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                return True

        until(listens)
        return f"http://hub.localhost:{port}{prefix}"

    yield start
    for process in started:
        process.terminate()
        process.wait()


# JupyterHub strips its prefix and keeps the Host header; Open OnDemand's /node/ keeps its prefix and may not.
@pytest.mark.parametrize(("prefix", "strips"), [("/user/me/proxy/8501", True), ("/node/gpu7/8501", False)])
def test_behind_a_proxy_with_a_base_path(serve, visit, nginx, prefix, strips, worker):
    compare(eval_points=1)
    server = serve() if strips else serve("--base-path", prefix, "--proxy-host", "hub.localhost", base=prefix)
    url = nginx(prefix, server.url + "/", "$http_host" if strips else "$proxy_host")
    page = visit(url + "/run?batch_size=16&epochs=1&eval_points=1&lr=1e-4")
    press(button(page, "Launch"))
    press(page.get_by_role("link", name="Open in Compare"))
    chart(page, "Accuracy on the forgotten class")
    section(page, "Download")
    assert "Low → High" in downloaded(page, "Table (CSV)").decode()

    page.goto(url + "/sweeps?experiment=digits-batches")
    chart(page, "Forget-test accuracy").locator(".scatterlayer .point").nth(3).click(force=True)
    page.wait_for_url(f"{url}/compare?runs=s*")
    page.goto(url + "/run?lr=fast")
    press(page.get_by_role("link", name="Tour"))
    chart(page, "Accuracy on the forgotten class")
    page.reload()
    appears(page.get_by_role("button", name="Take the tour"))


def test_streamlit_run_on_a_public_address_makes_visitors(serve, visit):
    flags = "--server.address", "0.0.0.0", "--browser.serverAddress", "localhost"
    server = serve(*flags, program=[sys.executable, "-m", "streamlit", "run", APP / "app.py", "--server.port"])
    page = visit(server.url)
    appears(page.get_by_role("button", name="Enter the class code"))
    page.goto(server.url + "/run?model=timm:resnet50")
    appears(page.get_by_text("only the built-in models"))
    press(button(page, "Launch"))
    appears(page.get_by_text("Starting work needs the class code"))
    assert any(re.match(r"Class code: \w{8}", line) for line in server.process.stdout) and not queue.queued()


@pytest.fixture
def second_host(tmp_path):
    """A network namespace of our own, joined to this one by a cable. Gives our address there, and its Chromium."""
    name, ours, theirs = f"class{os.getpid()}", "198.18.7.1", "198.18.7.2"
    if not shutil.which("ip") or subprocess.call(["ip", "netns", "add", name]):
        pytest.skip("a network namespace cannot be made here")
    try:
        for words in (
            f"link add {name} type veth peer name eth0 netns {name}",
            f"addr add {ours}/30 dev {name}",
            f"link set {name} up",
            f"-n {name} addr add {theirs}/30 dev eth0",
            f"-n {name} link set eth0 up",
        ):
            subprocess.run(["ip", *words.split()], check=True)
        (program := tmp_path / "chromium").write_text(f'#!/bin/sh\nexec ip netns exec {name} "{CHROMIUM}" "$@"\n')
        program.chmod(0o755)
        yield ours, program
    finally:
        subprocess.call(["ip", "link", "delete", name])
        subprocess.call(["ip", "netns", "delete", name])


def test_a_student_on_another_host(serve, browser, second_host, worker):
    address, program = second_host
    server = serve("--classroom")
    code, _, links = (server.process.stdout.readline() for _ in range(3))
    url = server.url.replace("127.0.0.1", address)
    assert url in links
    with closing(
        browser.browser_type.launch(executable_path=program, args=["--disable-gpu", "--no-proxy-server"])
    ) as remote:
        page = remote.new_page()
        page.set_default_timeout(90_000)
        page.goto(f"{url}/run?batch_size=16&epochs=1&eval_points=2&lr=1e-4")
        assert not page.evaluate("isSecureContext")  # which loopback always is
        press(page.get_by_role("button", name="Enter the class code"))
        page.get_by_role("textbox", name="Class code").fill(code.split()[-1])
        press(button(page, "Join"))
        expect(page.get_by_role("button", name="Enter the class code")).to_have_count(0)
        press(button(page, "Launch"))
        press(page.get_by_role("link", name="Open in Compare"))
        section(page, "Each sample")
        expect(page.locator(".maps canvas")).to_have_count(3)
        section(page, "Download")
        assert "Low → High" in downloaded(page, "Table (CSV)").decode()
        expect(page.get_by_role("button", name="Delete these runs")).to_have_count(0)


def test_a_classroom_can_listen_on_one_address_and_still_asks_for_its_code(serve, visit):
    server = serve("--classroom", "--address", "127.0.0.1")
    listening = [
        each.laddr.ip for each in psutil.Process(server.process.pid).net_connections() if each.status == "LISTEN"
    ]
    assert listening == ["127.0.0.1"]
    appears(visit(server.url).get_by_role("button", name="Enter the class code"))
    assert "Add --classroom" in command("serve", "--address", "127.0.0.1").stderr
