import gzip
import json
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace

from scrapy.http import HtmlResponse, Request
from scrapy.settings import Settings
from scrapy.utils.request import RequestFingerprinter

import gzstore
from gzstore.scrapy import CacheStorage

SPIDER = """
import scrapy

class Site(scrapy.Spider):
    name = "site"
    start_urls = ["http://127.0.0.1:%d/0"]
    custom_settings = {
        "HTTPCACHE_ENABLED": True,
        "HTTPCACHE_STORAGE": "gzstore.scrapy.CacheStorage",
        "RETRY_ENABLED": False,
        "TELNETCONSOLE_ENABLED": False,
    }

    def parse(self, response):
        headers = [value.hex() for value in response.headers.getlist("X-Twice")]
        yield {"title": response.css("h1::text").get(), "headers": headers}
        yield from response.follow_all(css="a")
"""


class Site(BaseHTTPRequestHandler):
    def do_GET(self):
        number = int(self.path[1:])
        self.send_response(200)
        headers = [("Content-Type", "text/html; charset=utf-8"), ("Content-Encoding", "gzip")]
        for header in [*headers, ("X-Twice", "1"), ("X-Twice", "\xe9")]:
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(gzip.compress(f"<h1>é {number}</h1><a href='/{min(number + 1, 4)}'>".encode()))


def crawl(*settings):
    command = [sys.executable, "-m", "scrapy", "runspider", "spider.py", "-O", "items.json", *settings]
    subprocess.run(command, check=True, timeout=120)
    return json.loads(Path("items.json").read_text())


def test_a_crawl_runs_again_with_the_server_off():
    with ThreadingHTTPServer(("127.0.0.1", 0), Site) as server:
        threading.Thread(target=server.serve_forever).start()
        Path("spider.py").write_text(SPIDER % server.server_port)
        try:
            items = crawl()
        finally:
            server.shutdown()
    assert items == [{"title": f"é {number}", "headers": ["31", "e9"]} for number in range(5)]
    assert crawl() == items
    with gzstore.open(".scrapy/httpcache/site.gzstore", "w") as store:
        assert len(store) == 5
        for entry in store.scan():
            store.touch(entry.key, time=entry.time.replace(year=2000))
    assert crawl("-s", "HTTPCACHE_EXPIRATION_SECS=3600") == []


def test_a_response_keeps_its_class_encoding_and_flags(tmp_path):
    spider = SimpleNamespace(name="a", crawler=SimpleNamespace(request_fingerprinter=RequestFingerprinter()))
    cache, request = CacheStorage(Settings({"HTTPCACHE_DIR": str(tmp_path)})), Request("http://a.test/")
    cache.open_spider(spider)
    response = HtmlResponse(request.url, body="я", encoding="koi8-r", flags=["cut", "cached"])
    cache.store_response(spider, request, response)
    found = cache.retrieve_response(spider, request)
    cache.close_spider(spider)
    assert (type(found), found.text, found.flags) == (HtmlResponse, "я", ["cut"])
