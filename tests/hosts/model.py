"""A model on loopback that asks for given tool calls in turn, and keeps what it is told of each."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

LAST_WORDS = "The script has ended."


class Model(ThreadingHTTPServer):
    def __init__(self, api):
        super().__init__(("127.0.0.1", 0), Handler)
        self.api = api
        self.address = f"127.0.0.1:{self.server_port}"
        self.calls = []
        self.told = []
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def close(self):
        self.shutdown()
        self.server_close()

    def answer(self, request):
        # A host also asks for such things as a title, and then offers no tools.
        if not request.get("tools"):
            return self.api.say(LAST_WORDS)
        self.told = [json.dumps(result) for result in self.api.results(request)]
        turn = len(self.told)
        if turn < len(self.calls):
            return self.api.ask(f"call_{turn}", self.calls[turn])
        return self.api.say(LAST_WORDS)


class Handler(BaseHTTPRequestHandler):
    timeout = 30

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        if not self.path.partition("?")[0].endswith(self.server.api.path):
            self.send_error(404)
            return
        stream = ""
        for event in self.server.answer(json.loads(body)):
            if "type" in event:
                stream += f"event: {event['type']}\n"
            stream += f"data: {json.dumps(event)}\n\n"
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.send_header("Content-Length", str(len(stream)))
        self.end_headers()
        self.wfile.write(stream.encode())

    def log_message(self, *_):
        pass
