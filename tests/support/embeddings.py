"""An embeddings endpoint that knows two topics."""

import json
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from sessions_app.search import embedders

TOPICS = (("dog", "puppy"), ("car", "vehicle"))


class Embeddings(BaseHTTPRequestHandler):
    """A dimension for each topic, and one for all else."""

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.asked.append((self.path, self.headers["Authorization"], body))
        self.server.meanwhile()
        rows = [[any(w in text for w in topic) for topic in TOPICS] for text in body["input"]]
        data = [
            {"index": index, "embedding": [*map(float, row), float(not any(row))]}
            for index, row in enumerate(rows)
        ]
        status, answer = self.server.answer or (200, {"data": data[::-1]})
        with suppress(ConnectionError):
            self.send_response(status)
            self.end_headers()
            self.wfile.write(json.dumps(answer).encode())

    def log_message(self, *arguments):
        pass


@contextmanager
def serving_embeddings(settings):
    with ThreadingHTTPServer(("127.0.0.1", 0), Embeddings) as server:
        server.asked, server.answer, server.meanwhile = [], None, lambda: None
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        settings.HARNESS_EMBEDDINGS = f"http://127.0.0.1:{server.server_port}/v1"
        settings.HARNESS_EMBEDDINGS_MODEL = "first"
        settings.HARNESS_EMBEDDINGS_KEY = "embedding-" + "k3" * 8
        yield server
        server.shutdown()
    embedders._embedder.cache_clear()
