"""A loopback HTTP server with fault injection, and builders of minimal pages in each parliament's format."""

import hashlib
import json
import threading
import time
from collections import defaultdict
from dataclasses import dataclass
from datetime import date, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

CAPTCHA_PAGE = b"<html><head><title>Firewall Captcha Authentication</title></head><body>Prove it.</body></html>"
CDEP_PREFIX = "/ords/pls/steno/steno2015"


@dataclass
class RecordedRequest:
    method: str
    path: str
    headers: dict
    received_at: float  # time.monotonic()
    status: int = 0
    bytes_sent: int = 0


class MockSiteHandler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        site = self.server
        self.recorded_request = RecordedRequest(self.command, self.path, dict(self.headers), time.monotonic())
        site.requests.append(self.recorded_request)
        route = site.resolve_route(self.path)
        fault = site.faults[route].pop(0) if site.faults[route] and self.command == "GET" else None
        body = site.files.get(route)
        if isinstance(fault, tuple):
            return self.write_response(*fault)
        if body is None:
            return self.write_response(404)
        if isinstance(body, tuple):
            return self.write_response(*body)
        headers = {"ETag": f'"{hashlib.md5(body).hexdigest()}"'}
        if self.headers["If-None-Match"] == headers["ETag"]:
            return self.write_response(304, b"", headers)
        if self.headers["Range"] and self.headers["If-Range"] in (None, headers["ETag"]):
            first_byte, last_byte = self.headers["Range"].removeprefix("bytes=").split("-")
            first_byte, last_byte = int(first_byte), int(last_byte or len(body) - 1)
            headers["Content-Range"] = f"bytes {first_byte}-{last_byte}/{len(body)}"
            return self.write_response(206, body[first_byte : last_byte + 1], headers, fault)
        return self.write_response(200, body, headers, fault)

    do_HEAD = do_GET

    def write_response(self, status, body=b"", headers=None, fault=None):
        self.recorded_request.status = status
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **(headers or {})}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "GET":
            self.recorded_request.bytes_sent = len(body) // 2 if fault else len(body)
            self.wfile.write(body[: self.recorded_request.bytes_sent])
        if fault == "stall":
            self.server.stalled.set()
            self.rfile.read(1)  # blocks until the client disconnects
        self.close_connection = bool(fault)

    def log_message(self, *_):
        pass


class MockSite(ThreadingHTTPServer):
    """Serves from a background thread until `shutdown` is called or the `with` block ends.

    Attributes:
        url: The base URL, without a trailing slash.
        files: Maps a path, with any query parameters that must match, to bytes or to (status, body, headers).
        faults: Maps a path to the faults of its next GET requests: "disconnect" or "stall" after half of the body,
            or a (status, body, headers) tuple.
        requests: Every request received, in order.
        stalled: Set when a "stall" fault begins.
    """

    def __init__(self, tls_context=None):
        super().__init__(("127.0.0.1", 0), MockSiteHandler)
        self.url = f"{'https' if tls_context else 'http'}://127.0.0.1:{self.server_port}"
        if tls_context:
            self.socket = tls_context.wrap_socket(self.socket, server_side=True)
        self.files = {}
        self.faults = defaultdict(list)
        self.requests = []
        self.stalled = threading.Event()
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def handle_error(self, *_):
        pass  # tests disconnect clients on purpose

    def resolve_route(self, path):
        """Return the most specific key of `files` that matches the request's path and query."""
        requested = urlsplit(path)
        parameters = set(parse_qsl(requested.query))
        routes = [
            route
            for route in self.files
            if urlsplit(route).path == requested.path and set(parse_qsl(urlsplit(route).query)) <= parameters
        ]
        return max(routes, key=len, default=requested.path)

    def count_bytes_sent(self, path_substring=""):
        return sum(request.bytes_sent for request in self.requests if path_substring in request.path)

    def put(self, path, content):
        """Serve a string as UTF-8, and any other value as JSON."""
        self.files[path] = content.encode() if isinstance(content, str) else json.dumps(content).encode()

    def list_documents(self, *document_ids):
        """Replace the Riksdag document list."""
        documents = [{"dok_id": document_id} for document_id in document_ids]
        self.put("/dokumentlista/", {"dokumentlista": {"dokument": documents}})

    def add_debate(self, document_id, day, speeches=None, video=b"", url=None):
        """Add a Riksdag debate. Each of `speeches` holds the fields that override the default speech's."""
        default_speech = {
            "anf_datum": f"{day} 00:00:00",
            "intressent_id": "007",
            "talare_kort": "Ledamot Å",
            "startpos": "0",
            "anf_sekunder": "2",
        }
        speeches = [default_speech | overrides for overrides in ([{}] if speeches is None else speeches)]
        video_path = url or f"/{document_id}.mp4"
        status = {
            "dokument": {"dok_id": document_id},
            "webbmedia": {"media": {"datum": day, "downloadurl": video_path}},
        }
        if speeches:
            status["debatt"] = {"anforande": speeches if len(speeches) > 1 else speeches[0]}
        self.put(f"/dokumentstatus/{document_id}.json", {"dokumentstatus": status})
        if video:
            self.files[video_path] = video
        routes = [route for route in self.files if route.startswith("/dokumentstatus/")]
        self.list_documents(*(route.removeprefix("/dokumentstatus/").removesuffix(".json") for route in routes))

    def add_sitting(self, sitting_id, day, *blocks, extra_html=""):
        """Add a Romanian sitting in the current layout. A block is ("<start_ms>,<end_ms>", markup)."""
        year = day[:4]
        transcript_link = f'<a href="steno2015.stenograma?ids={sitting_id}&idl=1">Stenograma</a>' if blocks else ""
        summary = make_cdep_page(transcript_link + extra_html)
        self.put(f"{CDEP_PREFIX}.sumar?ids={sitting_id}", summary)
        self.put(f"{CDEP_PREFIX}.data?dat={day.replace('-', '')}", summary)
        transcript = "".join(
            f"<!-- START={number},{times} -->{markup}<!-- END -->" for number, (times, markup) in enumerate(blocks, 1)
        )
        self.put(f"{CDEP_PREFIX}.stenograma?ids={sitting_id}", make_cdep_page(transcript))
        dates = [route[-8:] for route in self.files if f".data?dat={year}" in route]
        links = "".join(f'<A HREF="{CDEP_PREFIX}.data?cam=2&dat={text}&idl=1">1</A>' for text in dates)
        calendar = f'<div id="olddiv">{links}<p>Numar de zile gasite: {len(dates)}</div>'
        self.put(f"{CDEP_PREFIX}.calendar?an={year}", calendar)

    def format_crawl_command(self, source="riksdag", output_directory="raw"):
        """Return the arguments of an unthrottled `mmid crawl` of this site."""
        return f"crawl {source} --base-url {self.url} --delay 0 -o {output_directory}"


def make_cdep_page(content):
    return f'<!-- meta charset="ISO-8859-2" / --><h1>Şedinţa Camerei Deputaţilor</h1><div id="olddiv">{content}</div>'


def make_cdep_speaker(name, member_number=None, legislature=2024):
    """Return the markup that introduces a speaker. A guest has no `member_number` and no profile link."""
    label = f'<font color="#0000FF">{name}</font>'
    profile = f"/ords/pls/parlam/structura2015.mp?idm={member_number}&cam=2&leg={legislature}"
    return f'<p><B><A HREF="{profile}">{label}</A></B>: ' if member_number else f"<p><B>{label}</B>: "


def format_past_date(age_days):
    return str(date.today() - timedelta(age_days))
