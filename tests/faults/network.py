"""A link to a server on loopback that can be slowed or cut."""

import socket
import threading
import time
from contextlib import suppress


class Link:
    """Each reply is held for `delay` seconds. While `cut`, requests arrive and replies are lost."""

    def __init__(self, port):
        self.target, self.delay, self.cut = port, 0.0, False
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]

    def __enter__(self):
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *_):
        with suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                threading.Thread(target=self._join, args=self._listener.accept()[:1], daemon=True).start()

    def _join(self, client):
        with suppress(OSError), client, socket.create_connection(("127.0.0.1", self.target)) as server:
            for end in (client, server):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            threading.Thread(target=self._carry, args=(client, server, False), daemon=True).start()
            self._carry(server, client, True)

    def _carry(self, source, sink, replies):
        lost = False  # TCP never delivers what follows a gap.
        with suppress(OSError):
            while data := source.recv(1 << 16):
                if replies:
                    time.sleep(self.delay)
                    lost |= self.cut
                if not lost:
                    sink.sendall(data)
        with suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)
