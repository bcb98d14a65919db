"""An OpenAI-compatible chat server on loopback, which says what it is told to."""

import json
import re
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def event(text, finish=None):
    choice = {"index": 0, "delta": {"content": text}, "finish_reason": finish}
    return f"data: {json.dumps({'choices': [choice]})}\n\n"


def streamed(text):
    return [*map(event, re.findall(r"\s*\S+", text)), event(None, "stop"), "data: [DONE]\n\n"]


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        self.server.asked.append(body | {"path": self.path, "key": self.headers["authorization"]})
        if unknown := self.server.unknown_fields & body.keys():
            answer = 400, json.dumps({"error": {"message": f"Unrecognized: {min(unknown)}"}})
        else:
            answer = self.server.answer(body["messages"])
        status, kind, parts = 200, "text/event-stream", answer
        if isinstance(answer, tuple):
            status, kind, parts = answer[0], "application/json", [answer[1]]
        self.send_response(status)
        self.send_header("content-type", kind)
        self.end_headers()
        with suppress(OSError):  # a draft has been discarded
            for part in streamed(parts) if isinstance(parts, str) else parts:
                self.wfile.write(part.encode())

    def log_message(self, *_):
        pass


@contextmanager
def chat_server(answer=lambda messages: "Yes."):
    """`answer` gives a text, or the parts of a stream, or a status and a body."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.answer, server.asked = answer, []
        server.unknown_fields = set()  # A request that has one of these is refused.
        server.url = f"http://127.0.0.1:{server.server_port}/v1"
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
