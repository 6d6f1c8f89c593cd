"""Paths and URLs, and object storage through fsspec."""

import os
import re
from datetime import datetime
from typing import Any

from ._native import Options
from .errors import ArgumentError

Path = str | os.PathLike[str]

# File systems differ in what they say of a file that changes when it is replaced.
_VERSION_FIELDS = ("ETag", "etag", "generation", "mtime", "LastModified", "last_modified", "created")


def is_url(path: str) -> bool:
    return re.match(r"[\w+.-]{2,}://", path) is not None


def resolve(path: Path) -> str:
    """A URL of object storage, or else an absolute path."""
    text = os.fspath(path)
    if local := re.match(r"file:(?://)?(/.*)", text, re.DOTALL):
        from urllib.request import url2pathname

        return url2pathname(local[1])
    if re.match(r"[\w+.-]{2,}:/[^/]", text):
        raise ArgumentError(f"{text} looks like a URL that lost a slash to pathlib; give it as a str")
    # Not abspath, which would take "link/.." for the link's own folder.
    return text.rstrip("/") if is_url(text) else os.path.join(os.getcwd(), text)


def file_system(url: str, storage_options: dict[str, Any] | None) -> tuple[Any, str]:
    """fsspec's file system for a URL, which others in this process share, and the path in it."""
    try:
        from fsspec.core import url_to_fs
    except ImportError as error:
        raise ImportError(f"{url} needs fsspec, and its package for that kind, such as s3fs") from error
    files, path = url_to_fs(url, **storage_options or {})
    return files, path


def native_options(path: str, options: dict[str, Any]) -> Options:
    """The keywords of `open` for the store at a resolved path."""
    options = dict(options)
    storage_options = options.pop("storage_options", None)
    if is_url(path):
        return Options(**options, bucket=Bucket(path, storage_options))
    if storage_options:
        raise ArgumentError(f"storage_options are for a URL, not for {path}")
    return Options(**options)


def _version(info: dict[str, Any]) -> str:
    version = next((info[field] for field in _VERSION_FIELDS if field in info), "")
    return str(version.timestamp() if isinstance(version, datetime) else version).strip('"')


class Bucket:
    """The objects under a URL. Several threads of the native half call it at once."""

    def __init__(self, url: str, storage_options: dict[str, Any] | None) -> None:
        self._url, self._storage_options = url, storage_options
        self._connect()

    def _connect(self) -> None:
        self._files, self._root = file_system(self._url, self._storage_options)
        self._process = os.getpid()

    def list(self, prefix: str) -> list[tuple[str, int, str]]:
        # Cached listings could be from before an upload.
        self._files.invalidate_cache()
        found = self._files.find(self._root, detail=True)
        inside = self._root.rstrip("/") + "/"
        return [
            (prefix + name.removeprefix(inside), info["size"], _version(info))
            for name, info in found.items()
            if name.startswith(inside)
        ]

    def read(self, name: str, version: str, start: int, end: int) -> bytes:
        if self._process != os.getpid():
            self._connect()
        files, path = self._files, self._root.rstrip("/") + name.removeprefix(self._url)
        if "s3" in files.protocol:
            data, present = _read_s3(files, path, start, end)
        else:
            data = files.cat_file(path, start=start, end=end)
            files.invalidate_cache()
            present = _version(files.info(path))
        if present != version:
            raise OSError("the object has changed since the store was opened")
        return bytes(data)


def _read_s3(files: Any, path: str, start: int, end: int) -> tuple[bytes, str]:
    """Some bytes and their object's version, from one request. `cat_file` does not pass on the version."""
    from fsspec.asyn import sync

    bucket, key, _ = files.split_path(path)
    reply = files.call_s3("get_object", Bucket=bucket, Key=key, Range=f"bytes={start}-{end - 1}")
    try:
        return sync(files.loop, reply["Body"].read), _version(reply)
    finally:
        files.loop.call_soon_threadsafe(reply["Body"].close)
