"""Scrapy's HTTP cache in a store: HTTPCACHE_STORAGE = "gzstore.scrapy.CacheStorage"."""

import json
import logging
import time
from pathlib import Path
from urllib.parse import quote

from scrapy import Request, Spider, http
from scrapy.http import Headers, Response, TextResponse
from scrapy.settings import BaseSettings
from scrapy.utils.project import data_path

from ._store import Store, open
from .errors import ArgumentError

logger = logging.getLogger(__name__)

# A store has one writer, so the spiders of a process share each, and the last closes it.
_in_use: dict[Path, tuple[Store, int]] = {}


class CacheStorage:
    """Keeps each body under its request's fingerprint, with the rest of the response as JSON metadata."""

    def __init__(self, settings: BaseSettings) -> None:
        self._folder = Path(data_path(settings["HTTPCACHE_DIR"], createdir=True)).resolve()
        self._max_age = settings.getint("HTTPCACHE_EXPIRATION_SECS")
        self._scope = settings.get("HTTPCACHE_SCOPE", "spider")
        if self._scope not in ("spider", "domain", "none"):
            raise ArgumentError(f'HTTPCACHE_SCOPE is "spider", "domain" or "none", not {self._scope!r}')

    def open_spider(self, spider: Spider) -> None:
        # A fingerprint covers the host, so all domains can share a store.
        name = quote(spider.name, safe="") if self._scope == "spider" else "httpcache"
        self._path = self._folder / f"{name}.gzstore"
        self._store, users = _in_use.get(self._path) or (open(self._path), 0)
        _in_use[self._path] = (self._store, users + 1)

    def close_spider(self, spider: Spider) -> None:
        store, users = _in_use.pop(self._path)
        if users > 1:
            _in_use[self._path] = (store, users - 1)
        else:
            store.close()

    def retrieve_response(self, spider: Spider, request: Request) -> Response | None:
        entry = self._store.entry(_key(spider, request))
        if entry is None:
            return None
        stored_at = entry.time.timestamp()
        if 0 < self._max_age < time.time() - stored_at:
            return None
        head, body = json.loads(entry.metadata), entry.value
        headers = Headers(encoding="latin-1")
        for name, value in head["headers"]:
            headers.appendlist(name, value)
        request.meta["cache_timestamp"] = stored_at
        kind: type[Response] = getattr(http, head.pop("class"))
        return kind(**head | {"headers": dict(headers), "body": body})

    def store_response(self, spider: Spider, request: Request, response: Response) -> None:
        headers = [
            (name.decode("latin-1"), value.decode("latin-1"))
            for name, values in response.headers.items()
            for value in values
        ]
        head = {
            "url": response.url,
            "status": response.status,
            "protocol": response.protocol,
            "headers": headers,
            "flags": [flag for flag in response.flags if flag != "cached"],
            "class": next(
                kind.__name__ for kind in type(response).__mro__ if vars(http).get(kind.__name__) is kind
            ),
        }
        if isinstance(response, TextResponse):
            head["encoding"] = response.encoding
        try:
            self._store.put(_key(spider, request), response.body, metadata=json.dumps(head))
        except ArgumentError as error:
            logger.warning("%s is not cached: %s", response.url, error)


def _key(spider: Spider, request: Request) -> str:
    return spider.crawler.request_fingerprinter.fingerprint(request).hex()
