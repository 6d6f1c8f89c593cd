"""A table as one store for each partition."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any
from uuid import uuid4

import pyarrow
from pyspark.sql.datasource import DataSourceArrowWriter, WriterCommitMessage
from pyspark.sql.types import StructType

from .._native import put_rows
from .._parts import COLUMNS
from .._store import open
from ..errors import ArgumentError
from ._folders import OVERWRITING, Folder, folder_at, store_name
from ._options import Options, flag
from ._read import STORES_AT_ONCE, columns_of

_SETTINGS: dict[str, Any] = dict(codec=str, level=int, dictionary=flag, block_size=int, segment_size=int)


@dataclass
class Written(WriterCommitMessage):
    """The store of one attempt at a task. Spark passes on one for each partition."""

    name: str


class StoreWriter(DataSourceArrowWriter):
    def __init__(self, options: Options, schema: StructType, overwrite: bool) -> None:
        options.allow_only(*_SETTINGS)
        self._columns, self._overwrite, self._job = columns_of(schema), overwrite, uuid4().hex[:12]
        if not {"key", "value"} <= set(self._columns):
            raise ArgumentError("a table needs the columns key and value to be written")
        (self._path,), self._storage_options = options.paths(), options.storage_options()
        self._settings: dict[str, Any] = {name: options.get(name, parse) for name, parse in _SETTINGS.items()}
        self._staging = f".unfinished-{self._job}"
        self._others(self._folder())

    def _folder(self) -> Folder:
        return folder_at(self._path, self._storage_options)

    def _others(self, folder: Folder) -> list[str]:
        """The stores that an overwrite removes. It removes nothing else."""
        if folder.may_be_store():
            raise ArgumentError(f"{self._path} is a store; write to a folder, and then merge its stores in")
        names = [name for name in folder.folders() if self._overwrite and not name.endswith(self._job)]
        for name in names:
            if not folder.has_store(name):
                raise ArgumentError(f"{folder.join(name)} is no store, so it is not overwritten")
        return names

    def write(self, iterator: Iterator[pyarrow.RecordBatch]) -> Written:
        name = f"{self._staging}/{uuid4().hex}"
        # Spark gives a task one core.
        with self._folder().filling(name) as path, open(path, threads=1, **self._settings) as store:
            for batch in iterator:
                given = dict(zip(self._columns, batch.columns, strict=True))
                columns = {
                    column: given.get(column, pyarrow.nulls(len(batch))).cast(kind)
                    for column, kind in zip(COLUMNS, [*["large_binary"] * 3, "int64"], strict=True)
                }
                put_rows(store, pyarrow.table(columns))
        return Written(name)

    def commit(self, messages: list[WriterCommitMessage | None]) -> None:
        folder, written = self._folder(), [it.name for it in messages if isinstance(it, Written)]
        moves = [(name, store_name(self._job, number, len(messages))) for number, name in enumerate(written)]
        others = self._others(folder)
        if self._overwrite:
            folder.open(OVERWRITING + self._job, "wb").close()
            folder.sync()
        with ThreadPoolExecutor(STORES_AT_ONCE) as pool:
            list(pool.map(lambda move: folder.move(*move), moves))
            folder.sync()
            # This tells `abort` that all are in place, before any old store goes.
            folder.remove(self._staging)
            list(pool.map(folder.remove, others))
        folder.sync()
        for marker in folder.overwrites() if self._overwrite else []:
            folder.remove(marker)

    def abort(self, messages: list[WriterCommitMessage | None]) -> None:
        folder = self._folder()
        if self._staging in folder.entries():
            moved = [name for name in folder.folders() if name.endswith(self._job)]
            for name in [*moved, OVERWRITING + self._job, self._staging]:
                folder.remove(name)
