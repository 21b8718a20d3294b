"""HTTP on loopback."""

import os
import re
import shlex
import signal
import socket
import subprocess
import threading
import time
import urllib.request
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path


class QuietHandler(BaseHTTPRequestHandler):
    def log_message(self, *arguments):
        pass

    def send(self, status, body, headers=()):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **dict(headers)}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)


class Server(ThreadingHTTPServer):
    request_queue_size = 128

    @property
    def url(self):
        return f"http://127.0.0.1:{self.server_port}"


@contextmanager
def serving(handler):
    with Server(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


def documented_command(program):
    """The words of the line in docs/servers.md that starts this program."""
    text = (Path(__file__).parents[2] / "docs/servers.md").read_text()
    (line,) = re.findall(rf"^{program} .*", text, re.MULTILINE)
    return shlex.split(line)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@contextmanager
def running(command, ready_url, log, environment=()):
    """Run a server until the block ends, which starts once `ready_url` answers. Its children end with it."""
    options = {"env": os.environ | dict(environment), "cwd": log.parent, "start_new_session": True}
    with log.open("w") as output, subprocess.Popen(command, stdout=output, stderr=output, **options) as process:
        try:
            for _ in range(1200):
                assert process.poll() is None, log.read_text()[-3000:]
                with suppress(OSError):
                    urllib.request.urlopen(ready_url).close()
                    break
                time.sleep(0.5)
            yield
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGTERM)


@contextmanager
def real_server(command, log):
    """Yield its address once it is ready. It gets a free port in place of the command's."""
    port = free_port()
    command = list(command)
    command[command.index("--port") + 1] = str(port)
    with running(command, f"http://127.0.0.1:{port}/health", log):
        yield f"http://127.0.0.1:{port}/v1"
