"""A server on loopback that receives webhooks."""

import json
import queue
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from workspaces import PATIENCE_SECONDS


class Receiver(ThreadingHTTPServer):
    """A webhook server. `answers` has the statuses of its next replies, and None means no reply."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            status = self.server.answers.pop(0) if self.server.answers else 200
            self.server.bodies.put(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            if status is None:
                self.rfile.read()
            else:
                self.send_response(status)
                self.send_header("Location", "/elsewhere")
                self.end_headers()

        def log_message(self, *_):
            pass

    def __init__(self):
        super().__init__(("127.0.0.1", 0), self.Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.answers, self.bodies = [], queue.Queue()

    def next(self):
        return self.bodies.get(timeout=PATIENCE_SECONDS)

    def so_far(self):
        return [self.next() for _ in range(self.bodies.qsize())]
