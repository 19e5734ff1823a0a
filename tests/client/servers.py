"""Mocks on loopback: an API server that also forwards ports, and the proxies that may stand before it."""

import base64
import contextlib
import hashlib
import json
import select
import socket
import ssl
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from socketserver import StreamRequestHandler
from urllib.parse import urlsplit

import websocket

NAME = "api.invalid"
"""Only the mock proxies know where this is."""


class Server(ThreadingHTTPServer):
    request_queue_size = 64

    def __init__(self, handler, tls=None, **state):
        super().__init__(("127.0.0.1", 0), handler)
        self.tls, self.seen = tls, []
        self.address = f"127.0.0.1:{self.server_port}"
        self.url = f"{'https' if tls else 'http'}://{self.address}"
        vars(self).update(state)
        threading.Thread(target=self.serve_forever, args=(0.005,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def finish_request(self, request, address):
        request.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with (
            contextlib.suppress(OSError, websocket.WebSocketException),
            self.tls.wrap_socket(request, server_side=True) if self.tls else request as connection,
        ):
            super().finish_request(connection, address)


def serving(authority, *names, clients=None, verify=ssl.CERT_OPTIONAL):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert(*names).configure_cert(context)
    if clients:
        clients.configure_trust(context)
        context.verify_mode = verify
    return context


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def log_message(self, *_):
        pass

    def reply(self, status, body, **headers):
        data = json.dumps(body).encode() + b"\n"
        self.send_response(status)
        for key, value in {"Content-Length": len(data), **headers}.items():
            self.send_header(key, str(value))
        self.end_headers()
        self.wfile.write(data)


class Kubernetes(Handler):
    """Its server `accepts` one token or certificate's name, and has a `pod`, which is called with a `Tunnel`."""

    def do_GET(self):
        subject = self.server.tls and (self.connection.getpeercert() or {}).get("subject")
        names = [value for ((key, value),) in subject or () if key == "commonName"]
        self.who = names[0] if names else self.headers.get("Authorization", "").removeprefix("Bearer ")
        self.server.seen.append((self.who, self.headers))
        if self.who != self.server.accepts:
            self.reply(401, {"message": "Unauthorized"})
        elif "/portforward" in self.path:
            self.close_connection = True
            self.server.pod(tunnel := Tunnel(self))
            tunnel.close()
        else:
            self.reply(200, {"type": "ADDED", "object": "hello"})


class Tunnel:
    def __init__(self, request):
        proof = request.headers["Sec-WebSocket-Key"] + "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"
        request.send_response(101)
        request.send_header("Upgrade", "websocket")
        request.send_header("Connection", "Upgrade")
        request.send_header("Sec-WebSocket-Protocol", "v4.channel.k8s.io")
        request.send_header("Sec-WebSocket-Accept", base64.b64encode(hashlib.sha1(proof.encode()).digest()).decode())
        request.end_headers()
        self._frames = websocket.WebSocket()
        self._frames.sock = self.socket = request.connection
        for channel in (0, 1):
            self.send(int(request.path.rpartition("=")[2]).to_bytes(2, "little"), channel)

    def send(self, data, channel=0):
        frame = websocket.ABNF(1, 0, 0, 0, websocket.ABNF.OPCODE_BINARY, 0, bytes([channel]) + data)
        self.socket.sendall(frame.format())

    def close(self):
        self.socket.sendall(websocket.ABNF(1, 0, 0, 0, websocket.ABNF.OPCODE_CLOSE, 0, b"").format())

    def receive(self):
        frame = self._frames.recv_frame()
        return frame.data[1:] if frame.opcode == websocket.ABNF.OPCODE_BINARY else b""


def saying(answer, error=None):
    """A pod with one answer. An `error` is the runtime's, and follows it."""

    def pod(tunnel):
        tunnel.receive()
        tunnel.send(answer)
        if error:
            tunnel.send(error, channel=1)

    return pod


def pump(near, receive, send, port, first=b""):
    """Pass bytes both ways, to a loopback port, in one thread: a TLS socket cannot serve two."""
    with socket.create_connection(("127.0.0.1", port)) as far:
        far.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        far.sendall(first)
        while True:
            from_far = far in select.select([near, far], [], [])[0]
            if not (data := far.recv(65536) if from_far else receive()):
                return
            (send if from_far else far.sendall)(data)


class Proxy(StreamRequestHandler):
    """Speaks SOCKS 5 and HTTP. It notes the name that it is asked for, and always connects to loopback."""

    rbufsize = 0

    def handle(self):
        first = self.rfile.read(1)
        if route := self.socks() if first == b"\x05" else self.http(first):
            host, port, pending = route
            self.server.seen.append(host)
            pump(self.connection, lambda: self.connection.recv(65536), self.connection.sendall, port, pending)

    def counted(self):
        return self.rfile.read(self.rfile.read(1)[0])

    def socks(self):
        self.counted()
        self.wfile.write(b"\x05\x02" if self.server.login else b"\x05\x00")
        if self.server.login:
            self.rfile.read(1)
            wrong = (self.counted() + b":" + self.counted()).decode() != self.server.login
            self.wfile.write(bytes([1, wrong]))
            if wrong:
                return None
        by_name = self.rfile.read(4)[3] == 3
        host = self.counted().decode() if by_name else socket.inet_ntoa(self.rfile.read(4))
        port = int.from_bytes(self.rfile.read(2))
        self.wfile.write(b"\x05\x00\x00\x01" + bytes(6))
        return host, port, b""

    def http(self, head):
        while not head.endswith(b"\r\n\r\n"):
            if not (line := self.rfile.readline()):
                return None
            head += line
        if self.server.login and b"Basic " + base64.b64encode(self.server.login.encode()) not in head:
            self.wfile.write(b"HTTP/1.1 407 Proxy Authentication Required\r\nContent-Length: 0\r\n\r\n")
            return None
        method, target = head.decode().split()[:2]
        if method == "CONNECT":
            self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
            target, head = f"//{target}", b""
        return urlsplit(target).hostname, urlsplit(target).port, head
