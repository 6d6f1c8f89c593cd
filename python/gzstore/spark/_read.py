"""Stores as a table."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from math import ceil

import pyarrow
from pyspark.sql.datasource import DataSourceReader, InputPartition
from pyspark.sql.pandas.types import to_arrow_schema
from pyspark.sql.types import BinaryType, DataType, StringType, StructField, StructType, TimestampType

from .._parts import COLUMNS, Part
from .._store import open
from ..errors import ArgumentError
from ._folders import folder_at
from ._options import Options, flag

# The stored bytes for one task, as Spark has them for files.
MIN_PART_SIZE, MAX_PART_SIZE = 4 << 20, 128 << 20
STORES_AT_ONCE = 16


def columns_of(schema: StructType) -> list[str]:
    """The record's column that each field stands for."""
    names = [field.name.lower() for field in schema.fields]
    for name, field in zip(names, schema.fields, strict=True):
        if name not in COLUMNS or names.count(name) > 1:
            raise ArgumentError(f"a store has {', '.join(COLUMNS)} once each, and no column {field.name!r}")
        if not isinstance(field.dataType, TimestampType if name == "time" else (BinaryType, StringType)):
            kinds = "timestamp" if name == "time" else "binary or string"
            raise ArgumentError(f"the column {name} must be {kinds}, not {field.dataType.simpleString()}")
    return names


def table_schema(options: Options) -> StructType:
    data: DataType = StringType() if options.get("text", flag) else BinaryType()
    names = options.columns() or COLUMNS
    return StructType([StructField(name, TimestampType() if name == "time" else data) for name in names])


class StoreReader(DataSourceReader):
    def __init__(self, options: Options, schema: StructType, cores: int) -> None:
        options.allow_only("prefix", "columns", "text", "part_size")
        self._schema, self._columns, self._cores = schema, columns_of(schema), cores
        self._paths, self._storage_options = options.paths(), options.storage_options()
        self._prefix, self._part_size = options.get("prefix", str) or "", options.get("part_size", int)

    def partitions(self) -> Sequence[InputPartition]:
        stores = [store for path in self._paths for store in folder_at(path, self._storage_options).stores()]
        tasks = ceil(self._cores / len(stores))
        with ThreadPoolExecutor(STORES_AT_ONCE) as pool:
            plans = pool.map(lambda path: self._parts(path, tasks), stores)
            return [InputPartition(part) for parts in plans for part in parts]

    def _parts(self, path: str, tasks: int) -> list[Part]:
        with open(path, "r", storage_options=self._storage_options) as store:
            snapshot = store.snapshot()
        stats = snapshot.stats()
        total = stats["index_bytes"] + (self._columns != ["key"]) * (
            stats["stored_bytes"] - stats["index_bytes"]
        )
        # Whole rounds of tasks leave no core idle at the end.
        rounds = max(ceil(total / tasks / MAX_PART_SIZE), 1)
        size = self._part_size or max(ceil(total / tasks / rounds), MIN_PART_SIZE)
        return snapshot.parts(self._prefix, columns=self._columns, size=size)

    def read(self, partition: InputPartition | None) -> Iterator[pyarrow.RecordBatch]:
        # Spark makes one task of no partitions.
        if partition is None or partition.value is None:
            return
        schema = to_arrow_schema(self._schema, timezone="UTC")
        text = [name for name, field in zip(self._columns, schema, strict=True) if field.type == "string"]
        for batch in pyarrow.RecordBatchReader.from_stream(partition.value.arrow(text=text)):
            yield batch.rename_columns(schema.names).cast(schema)
