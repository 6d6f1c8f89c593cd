"""MinIO on loopback, behind a proxy that counts requests and can spoil replies."""

import http.client
import os
import secrets
import socket
import subprocess
import tempfile
import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import s3fs


class Proxy(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def forward(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        upstream = http.client.HTTPConnection("127.0.0.1", self.server.upstream)
        upstream.request(self.command, self.path, body, dict(self.headers))
        reply = upstream.getresponse()
        status, content = reply.status, reply.read()
        upstream.close()
        self.server.requests.append((self.path, len(content)))
        length = reply.getheader("Content-Length", 0) if self.command == "HEAD" else None
        if self.server.spoil and "/segments/" in self.path and len(content) > 1000:
            status, content = self.server.spoil(status, content)
        self.send_response_only(status)
        for name, value in reply.getheaders():
            if name.lower() not in ("content-length", "transfer-encoding", "connection"):
                self.send_header(name, value)
        self.send_header("Content-Length", length or len(content))
        self.end_headers()
        self.wfile.write(content)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = forward


class S3(ThreadingHTTPServer):
    """`direct` and `proxied` are storage options. `requests` has the path and length of each reply."""

    def __init__(self, upstream, credentials):
        super().__init__(("127.0.0.1", 0), Proxy)
        self.upstream, self.requests, self.spoil = upstream, [], None
        self.direct = {**credentials, "endpoint_url": f"http://127.0.0.1:{upstream}"}
        self.proxied = {**credentials, "endpoint_url": f"http://127.0.0.1:{self.server_port}"}
        self.files = s3fs.S3FileSystem(**self.direct, use_listings_cache=False)

    def upload(self, folder, name):
        self.files.put(f"{folder}/", f"bucket/{name}/", recursive=True)
        return f"s3://bucket/{name}"

    def requests_of(self, work):
        self.requests.clear()
        work()
        return list(self.requests)


def is_ready(port):
    with suppress(OSError):
        connection = http.client.HTTPConnection("127.0.0.1", port)
        connection.request("GET", "/minio/health/cluster")
        return connection.getresponse().status == 200
    return False


@contextmanager
def serve():
    with socket.create_server(("127.0.0.1", 0)) as unused:
        port = unused.getsockname()[1]
    user, password = "gzstore", secrets.token_hex()
    settings = {"ROOT_USER": user, "ROOT_PASSWORD": password, "UPDATE": "off", "BROWSER": "off"}
    environment = os.environ | {f"MINIO_{name}": value for name, value in settings.items()}
    with tempfile.TemporaryDirectory() as folder:
        command = ["minio", "server", "--quiet", "--address", f"127.0.0.1:{port}"]
        command += ["--certs-dir", f"{folder}/certs", f"{folder}/data"]
        with subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL) as minio:
            try:
                while not is_ready(port):
                    assert minio.poll() is None, "MinIO has stopped"
                    time.sleep(0.05)
                with S3(port, {"key": user, "secret": password}) as s3:
                    threading.Thread(target=s3.serve_forever, daemon=True).start()
                    s3.files.mkdir("bucket")
                    yield s3
                    s3.shutdown()
            finally:
                minio.kill()
