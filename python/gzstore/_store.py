"""Stores and snapshots as mappings."""

import warnings
from collections.abc import Collection, Iterator, Mapping, MutableMapping, Sequence
from contextlib import contextmanager
from datetime import datetime
from typing import Any, Literal

from . import _native
from ._bucket import Path, is_url, native_options, resolve
from ._dataset import Dataset, Unopened
from ._native import ArrowTable, Batch, Reader, Writer
from ._parts import COLUMNS, Part, text_columns
from ._views import Items, Keys, Values
from .errors import ArgumentError, Error

Data = bytes | str
Summary = dict[str, Any]

_MISSING: Any = object()


def _warn_of_rejections(summary: Summary) -> Summary:
    if summary["rejected"]:
        first = summary["rejections"][:1] or ["they lie in damaged ranges, which verify() names"]
        warnings.warn(f"{summary['rejected']} inputs were rejected: {first[0]}", stacklevel=3)
    for caution in summary["cautions"][:1]:
        warnings.warn(f"not all of the export will read as JSON in other tools: {caution}", stacklevel=3)
    return summary


class _Reads(Reader, Mapping[Any, bytes]):
    path: str
    """The store's folder, as an absolute path or a URL."""
    _options: dict[str, Any]

    def __repr__(self) -> str:
        return f"<gzstore.{type(self).__name__} {self.path!r}>"

    def keys(self) -> Keys:
        """The keys in order."""
        return Keys(self)

    def values(self) -> Values:
        """The values in key order."""
        return Values(self)

    def items(self) -> Items:
        """The keys and values in key order."""
        return Items(self)

    def snapshot(self) -> "Snapshot":
        """The store as it is now, for reads that must agree with each other."""
        snapshot = Snapshot(self)
        snapshot.path, snapshot._options = self.path, self._options
        return snapshot

    def dataset(self, prefix: Data = b"") -> Dataset:
        """The records whose keys start with `prefix`, as they are now, by position in key order."""
        return Dataset(self.snapshot(), prefix)

    def arrow(
        self, prefix: Data = b"", *, columns: Sequence[str] = COLUMNS, text: bool | Collection[str] = False
    ) -> ArrowTable:
        """The records whose keys start with `prefix`, as they are now, as a lazy table.

        Without the column "value" it inflates no value. With `text`, bytes become strings, in all
        columns or in those that it names.
        """
        return ArrowTable(self, prefix, columns, text_columns(text), is_url(self.path))

    def parts(
        self, prefix: Data = b"", *, columns: Sequence[str] = COLUMNS, size: int = 128 << 20
    ) -> list[Part]:
        """The records whose keys start with `prefix`, as they are now, in parts for other processes.

        Each reads about `size` stored bytes or fewer. Without the column "value" they inflate no value.
        """
        saved_parts = _native.parts(self, prefix, columns, size)
        return [Part(self.path, self._options, columns, saved) for saved in saved_parts]

    def export(
        self,
        out: Path,
        format: Literal["rows", "json", "dump", "warc", "files"],
        *,
        codec: str | None = None,
        records_per_file: int = 100_000,
        prefix: Data = b"",
        since: datetime | None = None,
        before: datetime | None = None,
    ) -> Summary:
        """Writes records into a new or empty folder as `gzstore export` does, and returns the counts.

        It warns of any that are rejected, or that Spark or DuckDB will misread. The result's "rejections"
        and "cautions" name the first hundred.
        """
        folder = None if is_url(self.path) else self.path
        summary = _native.export(self, folder, out, format, codec, records_per_file, prefix, since, before)
        return _warn_of_rejections(summary)


class Snapshot(_Reads):
    """A store at one moment, from `Store.snapshot`. It pickles, with the writes that were not flushed."""

    def __reduce__(self) -> tuple[Any, ...]:
        return _restore_snapshot, (self.path, self._options, self._save())


def _restore_snapshot(path: str, options: dict[str, Any], saved: bytes) -> Snapshot | Unopened:
    try:
        snapshot = Snapshot(path, (native_options(path, options), saved))
    except Error as error:
        return Unopened(error)
    snapshot.path, snapshot._options = path, options
    return snapshot


class Store(Writer, _Reads, MutableMapping[Any, bytes]):
    """A mapping from bytes to bytes in a folder, from `open`. Threads may share it."""

    read_only: bool
    """Whether it was opened with "r". Only then does it pickle, and work after a fork."""

    def __enter__(self) -> "Store":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __del__(self) -> None:
        # Freeing the native half would close it too, but with the GIL held.
        self.close()

    def __reduce__(self) -> tuple[Any, ...]:
        if not self.read_only:
            raise TypeError('a store has one writer; pickle a snapshot, or a store opened with "r"')
        return _open, (self.path, True, self._options)

    def dataset(self, prefix: Data = b"") -> Dataset:
        """The records whose keys start with `prefix`, as they are now, by position in key order."""
        # This raises if the store is closed. A forked worker must share no lock with a writer's threads.
        self.__contains__(b"")
        return Dataset((self if self.read_only else _open(self.path, True, self._options)).snapshot(), prefix)

    def pop(self, key: Data, default: Any = _MISSING, /) -> Any:
        """Deletes a key and returns its value, atomically."""
        value = self.take(key)
        if value is None and default is _MISSING:
            raise KeyError(key)
        return default if value is None else value

    def popitem(self) -> tuple[bytes, bytes]:
        """Deletes the first key and returns it with its value, atomically."""
        if (item := self.pop_first()) is None:
            raise KeyError("the store is empty")
        return item

    def setdefault(self, key: Data, default: Data, /) -> bytes:
        """Stores `default` unless the key has a value, atomically, and returns the value."""
        while (value := self.get(key)) is None:
            self.put_if_absent(key, default)
        return value

    def clear(self) -> None:
        """Deletes every key."""
        self.delete_prefix(b"")

    @contextmanager
    def batch(self) -> Iterator[Batch]:
        """A batch that is written when its `with` block ends without an exception."""
        batch = Batch()
        yield batch
        self.write(batch)

    def ingest(
        self,
        source: Path,
        *,
        key_field: str | None = None,
        format: Literal["warc", "dump"] | None = None,
        glob: str | None = None,
        prefix: Data = b"",
        minify: bool = False,
        skip_existing: bool = False,
    ) -> Summary:
        """Loads files, JSON, WARC or a dump as `gzstore ingest` and `import` do, and returns the counts.

        It warns of any input that is rejected. The result's "rejections" names the first hundred.
        """
        summary = _native.ingest(
            self, self.path, source, key_field, format, glob, prefix, minify, skip_existing
        )
        return _warn_of_rejections(summary)


def _open(path: str, read_only: bool, options: dict[str, Any]) -> Store:
    store = Store(path, read_only, native_options(path, options))
    store.path, store.read_only, store._options = path, read_only, options
    return store


def open(path: Path, flag: Literal["r", "w", "c", "n"] = "c", **options: Any) -> Store:
    """Opens the store in a folder, or with "r" the closed store that was copied to a URL such as s3://….

    As in dbm, "r" only reads, "w" also writes, "c" creates the store if need be, and "n" also empties it.
    The options are codec, level, dictionary, block_size, segment_size, auto_compact, threads, cache_size,
    sync_writes and memory_maps, and for a URL fsspec's storage_options.
    """
    if flag not in ("r", "w", "c", "n"):
        raise ArgumentError(f'the flag is "r", "w", "c" or "n", not {flag!r}')
    folder = resolve(path)
    if is_url(folder) and flag != "r":
        raise ArgumentError(f'{folder} can only be read, so open it with "r"')
    if flag == "w":
        _open(folder, True, {}).close()
    store = _open(folder, flag == "r", options)
    if flag == "n":
        store.clear()
        store.compact()
    return store


def verify(path: Path, *, storage_options: dict[str, Any] | None = None) -> Summary:
    """Checks every byte of a store, in a folder or at a URL. It is sound if "damage" is empty."""
    folder = resolve(path)
    return _native.verify(folder, native_options(folder, {"storage_options": storage_options}))
