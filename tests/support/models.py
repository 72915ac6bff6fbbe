"""A scripted HTTP server on loopback that speaks as an OpenAI-compatible endpoint does, and replies for it."""

import json
import threading
import time
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from support.gates import CALC, spec

HANG = "hang"
TRICKLE = "trickle"


def edit(old, new):
    """A chatty reply that changes the line under `def add` in calc.py."""
    diff = f"--- a/calc.py\n+++ b/calc.py\n@@ -1,3 +1,3 @@\n def add(a, b):\n-    {old}\n+    {new}\n \n"
    return f"Here is the change.\n\n```diff\n{diff}```\n"


GOOD = edit("return a + b", "return b + a")
BREAKING = edit("return a + b", "return a - b")
INAPPLICABLE = edit("return sum([a, b])", "return 0")
GOOD_CALC = CALC.replace("a + b", "b + a")
QUICK_PROJECT = {"calc.py": CALC} | spec("grep -F + calc.py")
"""Its gate tells GOOD from BREAKING at a fraction of pytest's cost."""


def completion(text, usage=(100, 10), model="coder-1", finish="stop"):
    body = {"model": model, "choices": [{"message": {"content": text}, "finish_reason": finish}]}
    if usage:
        body["usage"] = {"prompt_tokens": usage[0], "completion_tokens": usage[1]}
    return 200, {}, body


def refusal(status, retry_after=None, **error):
    return status, {} if retry_after is None else {"Retry-After": str(retry_after)}, {"error": error}


@dataclass
class Request:
    path: str
    headers: dict
    body: dict
    time: float


class ScriptedServer(ThreadingHTTPServer):
    """Answers each POST with the next entry of `script`, and with 404 once that is used up."""

    def __init__(self, *script):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.script = list(script)
        self.requests = []
        self.closing = threading.Event()
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *_):
        self.closing.set()
        self.shutdown()
        self.server_close()

    def settings(self, prefix="MODEL_", key="key-one"):
        return {f"{prefix}BASE_URL": self.url, f"{prefix}API_KEY": key, f"{prefix}NAME": "coder"}


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        server = self.server
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        headers = {name.lower(): value for name, value in self.headers.items()}
        server.requests.append(Request(self.path, headers, body, time.time()))
        entry = server.script.pop(0) if server.script else refusal(404, message="the script is used up")
        if entry == HANG:
            server.closing.wait()
            return
        status, headers, body = (200, {}, None) if entry == TRICKLE else entry
        try:
            self.send_response(status)
            for name, value in {"Content-Type": "application/json", **headers}.items():
                self.send_header(name, value)
            self.end_headers()
            while entry == TRICKLE and not server.closing.wait(0.05):
                self.wfile.write(b" ")
            self.wfile.write(body if isinstance(body, bytes) else json.dumps(body).encode())
        except ConnectionError:
            pass

    def log_message(self, *_):
        pass
