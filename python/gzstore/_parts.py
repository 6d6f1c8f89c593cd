"""Parts of a scan, for other processes."""

from collections.abc import Collection, Iterator, Sequence
from typing import Any

from ._bucket import is_url, native_options
from ._native import ArrowTable, Entry, PartSource

COLUMNS = ("key", "value", "metadata", "time")


def text_columns(text: bool | Collection[str]) -> list[str]:
    return list(COLUMNS if text else ()) if isinstance(text, bool) else list(text)


class Part:
    """Some records of one moment of a store, from `Store.parts`. It pickles, and can be read again.

    Iterating gives its entries. That raises StaleError if a compaction has removed a file that it needs.
    """

    def __init__(self, path: str, options: dict[str, Any], columns: Sequence[str], saved: bytes) -> None:
        self._path, self._options, self._columns, self._saved = path, options, tuple(columns), saved

    def __repr__(self) -> str:
        return f"<gzstore.Part of {self._path!r}>"

    def _source(self) -> PartSource:
        return PartSource(self._path, native_options(self._path, self._options), self._saved)

    def __iter__(self) -> Iterator[Entry]:
        return self._source().entries()

    def arrow(self, *, text: bool | Collection[str] = False) -> ArrowTable:
        """The columns that the part was made for, as in `Store.arrow`."""
        return ArrowTable(self._source(), b"", self._columns, text_columns(text), is_url(self._path))
