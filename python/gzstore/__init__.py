"""A key-value store for tens of millions of web pages or JSON documents.

with gzstore.open("pages") as store:
    store["https://example.com/"] = b"<html>"
"""

from ._dataset import Dataset
from ._native import ArrowTable, Batch, Entry, repair
from ._parts import Part
from ._store import Snapshot, Store, open, verify
from .errors import (
    ArgumentError,
    ClosedError,
    ConflictError,
    CorruptError,
    DiskError,
    Error,
    LockedError,
    ReadOnlyError,
    StaleError,
)

__all__ = [
    "ArgumentError",
    "ArrowTable",
    "Batch",
    "ClosedError",
    "ConflictError",
    "CorruptError",
    "Dataset",
    "DiskError",
    "Entry",
    "Error",
    "LockedError",
    "Part",
    "ReadOnlyError",
    "Snapshot",
    "StaleError",
    "Store",
    "open",
    "repair",
    "verify",
]
