"""Real servers on loopback, and one that only records what it is sent."""

import contextlib
import http.server
import json
import re
import socket
import subprocess
import threading

import urllib3

from support.cluster import eventually
from support.programs import call, program


@contextlib.contextmanager
def started(folder, name, *words):
    """Yields the URL of a server of the Prometheus family, once it is ready."""
    with socket.create_server(("127.0.0.1", 0)) as trial:
        address = f"127.0.0.1:{trial.getsockname()[1]}"
    with (folder / f"{name}.log").open("w") as log:
        process = subprocess.Popen([program(name), *words, f"--web.listen-address={address}"], cwd=folder, stderr=log)

    def ready():
        with contextlib.suppress(urllib3.exceptions.HTTPError):
            return urllib3.request("GET", f"http://{address}/-/ready", retries=False).status == 200

    try:
        eventually(ready)
        yield f"http://{address}"
    finally:
        process.kill()
        process.wait()


def prometheus_with(folder, pages):
    """A real Prometheus that has scraped each of these pages, at the Unix time that is its key."""
    lines = [f"{line} {when}" for when, page in pages.items() for line in page.splitlines() if re.match(r"\w", line)]
    lines.sort(key=lambda line: (line.rsplit(" ", 2)[0], int(line.rpartition(" ")[2])))
    (folder / "past.om").write_text("\n".join([*lines, "# EOF\n"]))
    call("promtool", "tsdb", "create-blocks-from", "openmetrics", "past.om", "data", cwd=folder)
    (folder / "prometheus.yml").write_text("{}")
    return started(folder, "prometheus", "--config.file=prometheus.yml", "--storage.tsdb.path=data")


@contextlib.contextmanager
def receiver():
    """Its `posts` are what it was sent. It answers with each of its `statuses` once, and then with 200."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            status = server.statuses.pop(0) if server.statuses else 200
            server.posts += [body] * (status == 200)
            server.logins.append(self.headers["Authorization"])
            self.send_response(status)
            self.end_headers()

        def log_message(self, *_):
            pass

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.posts, server.statuses, server.logins = [], [], []
        server.url = f"http://127.0.0.1:{server.server_port}/services/T0/s3cr3t-token"
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        yield server
        server.shutdown()
