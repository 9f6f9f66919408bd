"""The commands about this machine: serving the app from it, and proving it."""

import json
import os
import socket
import sys
from dataclasses import asdict

import click
import psutil

from explorer.cli import terminal
from explorer.errors import UserError
from explorer.jobs import classroom
from explorer.paths import APP


@click.command()
@click.option("--port", type=click.IntRange(1, 65535), default=8501, show_default=True)
@click.option("--classroom", "shared", is_flag=True, help="Listen on the network; starting work needs a class code.")
@click.option("--address", help="With --classroom: listen on this address alone, such as 127.0.0.1 behind a proxy.")
@click.option("--base-path", metavar="PATH", help="Behind a proxy that passes its prefix on: that prefix.")
@click.option("--proxy-host", metavar="NAME", help="Behind a proxy: the host name in the browser's address bar.")
def serve(port: int, shared: bool, address: str | None, base_path: str | None, proxy_host: str | None) -> None:
    """Start the app."""
    if address and not shared:
        raise UserError("Without --classroom the app listens on 127.0.0.1 alone. Add --classroom to choose an address.")
    from streamlit import net_util
    from streamlit.runtime.pages_manager import PagesManager
    from streamlit.web.cli import main as streamlit

    # Or, until app.py has run once, Streamlit looks a link up among the files of pages/ and says "Page not found".
    PagesManager.uses_pages_directory = False
    # Or a browser under a host name that Streamlit does not know makes it ask a public service for this machine's.
    vars(net_util).update(get_external_ip=lambda: None, get_internal_ip=lambda: None)
    os.environ.pop(classroom.CODE, None)
    base_path = base_path and base_path.strip("/")
    if shared:
        addresses = (address for interface in psutil.net_if_addrs().values() for address in interface)
        hosts = [address.address for address in addresses if address.family == socket.AF_INET]
        if address and address not in hosts:
            raise UserError(f"This machine has no address {address[:60]}. It has {', '.join(hosts)}.")
        reachable = [address] if address else [host for host in hosts if not host.startswith("127.")]
        links = [f"http://{host}:{port}/{base_path or ''}".rstrip("/") for host in reachable]
        click.echo(f"{classroom.start()}\nStudents open {' or '.join(links) or 'this machine'}")
    settings = {
        "server.port": port,
        "server.address": address or ("0.0.0.0" if shared else "127.0.0.1"),
        "server.baseUrlPath": base_path,
        "server.corsAllowedOrigins": proxy_host and f"https://{proxy_host.split('://')[-1]}",
        "browser.serverAddress": "localhost",
    }
    streamlit(["run", str(APP / "app.py"), *(f"--{name}={value}" for name, value in settings.items() if value)])


@click.command()
@terminal.device_option
@terminal.json_option
def doctor(device: str, as_json: bool) -> None:
    """Check that this machine computes rightly, and measure its speed. Needs no network and no data."""
    try:
        from explorer.jobs.doctor import checks  # loads torch, which no other command does

        results = map(asdict, checks(device))
    except (ImportError, OSError, RuntimeError) as error:
        detail = f"torch cannot be loaded ({error}). Install torch and torchvision again, together."
        results = map(dict, [{"check": "versions", "status": "fail", "detail": detail}])
    failed = False
    for check in results:
        click.echo(json.dumps(check) if as_json else "{status}  {check}: {detail}".format(**check))
        failed |= check["status"] == "fail"
    sys.exit(int(failed))
