"""A model hub on loopback that stands in for Hugging Face, ModelScope and torchvision's download site."""

import hashlib
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit


class MockHub(ThreadingHTTPServer):
    """Serves `files` by the last component of the URL path, and answers 403 to any other request.

    Attributes:
        files: File name to content.
        requested_paths: The path of each HEAD and GET request, in order.
    """

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _HubRequestHandler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.reset()

    def reset(self):
        self.files = {}
        self.requested_paths = []


class _HubRequestHandler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self._send_headers()

    def do_GET(self):
        self.wfile.write(self._send_headers())

    def log_message(self, *_arguments):
        pass

    def _send_headers(self):
        """Send the status and the headers that huggingface_hub requires, and return the body."""
        self.server.requested_paths.append(self.path)
        body = self.server.files.get(urlsplit(self.path).path.rsplit("/", 1)[1])
        if body is None:
            body = b""
            self.send_response(HTTPStatus.FORBIDDEN)
        else:
            digest = hashlib.sha256(body).hexdigest()
            self.send_response(HTTPStatus.OK)
            self.send_header("ETag", f'"{digest}"')
            self.send_header("X-Repo-Commit", digest[:40])
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        return body
