"""Checks WARC ingest and export against wget and warcio, with a server on the loopback address."""

import gzip
import io
import json
import os
import subprocess
import tempfile
import threading
import unittest
import zlib
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import brotli
from warcio.archiveiterator import ArchiveIterator
from warcio.statusandheaders import StatusAndHeaders
from warcio.warcwriter import WARCWriter

CODINGS = {"identity": bytes, "gzip": gzip.compress, "deflate": zlib.compress, "br": brotli.compress}


def gzstore(*arguments, input=None):
    command = [Path(os.environ["GZSTORE_BUILD"]) / "gzstore", *arguments]
    return subprocess.run(command, input=input, check=True, capture_output=True).stdout


def page(path):
    return f"<html>{path} é\n".encode() * 500


def rows(store):
    lines = gzstore("export", store, "-", "--format", "rows").splitlines()
    return {row["key"]: row for row in map(json.loads, lines)}


class Site(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        _, coding, framing = self.path.split("/")
        body = CODINGS[coding](page(self.path))
        self.send_response(200)
        self.send_header("Content-Encoding", coding)
        if framing == "chunked":
            self.send_header("Transfer-Encoding", "chunked")
            body = b"".join(b"%x\r\n%s\r\n" % (len(part), part) for part in [body[:9], body[9:], b""])
        else:
            self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


class Warc(unittest.TestCase):
    def setUp(self):
        scratch = tempfile.TemporaryDirectory()
        self.addCleanup(scratch.cleanup)
        self.folder = Path(scratch.name)

    def read_with_warcio(self, store):
        """The pages of an export, with the digests checked."""
        gzstore("export", store, f"{store}-out", "--format", "warc", "--records-per-file", "3")
        pages = {}
        for path in Path(f"{store}-out").iterdir():
            for record in ArchiveIterator(io.BytesIO(path.read_bytes()), check_digests="raise"):
                pages[record.rec_headers["WARC-Target-URI"]] = record.content_stream().read()
                self.assertEqual(record.rec_headers.protocol, "WARC/1.1")
                self.assertTrue(record.digest_checker.passed)
        return pages

    def test_wgets_crawl_goes_in_and_warcio_reads_it_back(self):
        server = ThreadingHTTPServer(("127.0.0.1", 0), Site)
        threading.Thread(target=server.serve_forever).start()
        self.addCleanup(server.shutdown)
        paths = [f"/{coding}/{framing}" for coding in CODINGS for framing in ["chunked", "whole"]]
        pages = {f"http://127.0.0.1:{server.server_port}{path}": page(path) for path in paths}
        for name, flags in [("packed", []), ("plain", ["--no-warc-compression"])]:
            crawl, store = self.folder / name, self.folder / f"{name}-store"
            crawl.mkdir()
            wget = ["wget", "-q", "--no-proxy", "-O", os.devnull, f"--warc-file={crawl}/crawl", *flags]
            subprocess.run([*wget, *pages], check=True)
            summary = json.loads(gzstore("ingest", store, crawl, "--format", "warc", "--json"))
            self.assertEqual(summary["left_out"]["request records"], len(pages))
            found = rows(store)
            self.assertEqual({url: found[url]["value"].encode() for url in pages}, pages)
            self.assertEqual({json.loads(found[url]["metadata"])["status"] for url in pages}, {200})
            back = self.read_with_warcio(store)
            self.assertEqual({url: back[url] for url in pages}, pages)

    def test_warcios_revisit_refreshes_the_time(self):
        out, url = io.BytesIO(), "https://example.com/"
        writer, head = (
            WARCWriter(out, warc_version="1.1"),
            StatusAndHeaders("200 OK", [], protocol="HTTP/1.1"),
        )
        first, later = "2020-01-01T00:00:00.123456Z", "2021-01-01T00:00:00.500000Z"
        capture = writer.create_warc_record(
            url, "response", io.BytesIO(b"page"), http_headers=head, warc_headers_dict={"WARC-Date": first}
        )
        digest = capture.rec_headers["WARC-Payload-Digest"]
        writer.write_record(writer.create_revisit_record(url, digest, url, first, head, {"WARC-Date": later}))
        writer.write_record(capture)
        gzstore("ingest", self.folder / "store", "-", "--format", "warc", input=out.getvalue())
        row = rows(self.folder / "store")[url]
        self.assertEqual((row["value"], row["time"][:21]), ("page", later[:21]))

    def test_warcio_reads_a_store_that_did_not_come_from_warc(self):
        store, values = (
            self.folder / "store",
            {"https://example.com/": b"HTTP/1.1 200\r\n\r\n", "empty": b"", "long": os.urandom(5 << 20)},
        )
        for key, value in [*values.items(), ("a\r\nb c", b"1")]:
            gzstore("put", store, key, input=value)
        self.assertTrue(self.read_with_warcio(store) == values | {"a%0D%0Ab%20c": b"1"})
