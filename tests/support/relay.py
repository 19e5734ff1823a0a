"""Passing a stream of bytes from one socket to another."""

import contextlib
import socket
import threading


def _socket_for(address):
    return socket.socket(socket.AF_UNIX if isinstance(address, str) else socket.AF_INET)


class Relay:
    """Each address is the path of a Unix socket, or a loopback host and port."""

    def __init__(self, listen, target):
        self._listener, self._target = _socket_for(listen), target
        self._listener.bind(listen)
        self._listener.listen(128)
        self.address = self._listener.getsockname()
        threading.Thread(target=self._accept, daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                threading.Thread(target=self._join, args=self._listener.accept()[:1], daemon=True).start()

    def _join(self, near):
        with near, _socket_for(self._target) as far, contextlib.suppress(OSError):
            far.connect(self._target)
            threading.Thread(target=_pump, args=(far, near), daemon=True).start()
            _pump(near, far)


def _pump(source, sink):
    with contextlib.suppress(OSError):
        while data := source.recv(65536):
            sink.sendall(data)
    with contextlib.suppress(OSError):
        sink.shutdown(socket.SHUT_RDWR)
