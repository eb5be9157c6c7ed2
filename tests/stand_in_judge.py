"""An OpenAI-compatible endpoint on loopback."""

import json
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler

from helpers import serve


def compare(case):
    right = case["candidate"] == case["reference"]
    return json.dumps({"verdict": "yes" if right else "no", "score": 5 if right else 1})


@contextmanager
def judge_server(respond=compare):
    """`respond` maps a case to the reply's text, or to an HTTP status and headers. Yields the URL and the requests."""
    requests = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            requests.append({**body, "path": self.path, "key": self.headers["Authorization"]})
            reply = respond(json.loads(body["messages"][1]["content"]))
            status, headers = (200, {}) if isinstance(reply, str) else reply
            self.send_response(status)
            for header in headers.items():
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(json.dumps({"choices": [{"message": {"content": reply}}]}).encode())

        def log_message(self, *_):
            pass

    with serve(Handler) as url:
        yield f"{url}/v1", requests
