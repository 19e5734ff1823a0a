"""A proxy on loopback between gpucert and a sandbox's API server, for tests to make it misbehave."""

import contextlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import urllib3


class Request(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def handle_any(self):
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.seen.append((self.command, self.path))
        with contextlib.suppress(OSError, urllib3.exceptions.HTTPError):
            self.server.meddle(self)

    do_GET = do_POST = do_PATCH = do_DELETE = handle_any

    @property
    def is_watch(self):
        return "watch=true" in self.path

    def upstream(self):
        headers = {key: self.headers[key] for key in ("Authorization", "Content-Type", "Accept")}
        url = self.server.target + self.path
        return self.server.pool.request(self.command, url, body=self.body, headers=headers, preload_content=False)

    def forward(self, lines=None):
        """Pass the request on. With `lines`, close a watch after that many changes."""
        with self.upstream() as response:
            if not self.is_watch:
                return self.reply(response.status, response.data)
            self.send_response(response.status)
            self.send_header("Transfer-Encoding", "chunked")
            self.end_headers()
            for number, line in enumerate(response, 1):
                self.wfile.write(b"%x\r\n%s\r\n" % (len(line), line))
                if number == lines:
                    break
            return self.wfile.write(b"0\r\n\r\n")

    def reply(self, status, body, **headers):
        data = body if isinstance(body, bytes) else json.dumps(body).encode() + b"\n"
        self.send_response(status)
        for key, value in {"Content-Length": len(data), **headers}.items():
            self.send_header(key.replace("_", "-"), str(value))
        self.end_headers()
        self.wfile.write(data)


@contextlib.contextmanager
def proxy(cluster, meddle=Request.forward):
    """Yields the server, which has a `kubeconfig` that leads through it and the requests that it has `seen`."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Request, bind_and_activate=False) as server:
        server.request_queue_size = 256
        server.server_bind()
        server.server_activate()
        server.meddle, server.seen, server.target = meddle, [], cluster.api.server
        server.pool = urllib3.PoolManager(ca_certs=cluster.kubeconfig.with_name("ca.pem"), retries=False, maxsize=32)
        server.kubeconfig = cluster.token_kubeconfig(server=f"http://127.0.0.1:{server.server_port}")
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
