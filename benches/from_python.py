"""Times gzstore from Python beside rocksdict with zstd, lmdb with zlib, and diskcache.

Usage: from_python.py PAGES_FOLDER, with those, gzstore and pyarrow installed.
Prints the medians of three interleaved rounds.
"""

import gc
import os
import random
import statistics
import sys
import tempfile
import time
import timeit
import zlib
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import diskcache
import lmdb
import pyarrow
import rocksdict

import gzstore


class Lmdb:
    """All of a load is one transaction."""

    def __init__(self, path: str) -> None:
        self.environment, self.writing = lmdb.open(path, map_size=1 << 34, readahead=False), None

    def __setitem__(self, key: bytes, value: bytes) -> None:
        self.writing = self.writing or self.environment.begin(write=True)
        self.writing.put(key, zlib.compress(value, 4))

    def __getitem__(self, key: bytes) -> bytes:
        with self.environment.begin(buffers=True) as reading:
            return zlib.decompress(reading.get(key))

    def close(self) -> None:
        if self.writing:
            self.writing.commit()
        self.environment.close()


def rocks(path: str) -> Any:
    options, table = rocksdict.Options(raw_mode=True), rocksdict.BlockBasedOptions()
    options.set_compression_type(rocksdict.DBCompressionType.zstd())
    options.increase_parallelism(os.cpu_count())
    table.set_bloom_filter(10, False)
    options.set_block_based_table_factory(table)
    return rocksdict.Rdict(path, options)


STORES: dict[str, Callable[[str], Any]] = {
    "gzstore": gzstore.open,
    "gzstore, dictionary": lambda path: gzstore.open(path, dictionary=True),
    "rocksdict, zstd": rocks,
    "lmdb, zlib": Lmdb,
    "diskcache": lambda path: diskcache.Cache(path, eviction_policy="none"),
}


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def measure(opener: Callable[[str], Any], path: str, pages: dict[bytes, bytes]) -> dict[str, float]:
    def load() -> None:
        store = opener(path)
        for key, value in pages.items():
            store[key] = value
        store.close()
        os.sync()

    def get(seed: int) -> None:
        for key in random.Random(seed).choices(keys, k=20_000):
            assert len(store[key]) == len(pages[key])

    keys, size = list(pages), sum(map(len, pages.values()))
    figures = {"load MB/s": size / 1e6 / seconds(load)}
    store = opener(path)
    get(0)
    figures["get µs"] = seconds(lambda: get(1)) * 50
    with ThreadPoolExecutor(2) as pool:
        figures["two threads ×"] = 2 * figures["get µs"] / 50 / seconds(lambda: list(pool.map(get, [2, 3])))
    if isinstance(store, gzstore.Store):
        figures["scan MB/s"] = size / 1e6 / seconds(lambda: sum(len(entry.value) for entry in store.scan()))
        batches = pyarrow.RecordBatchReader.from_stream(store.arrow())
        figures["arrow MB/s"] = size / 1e6 / seconds(lambda: sum(batch.num_rows for batch in batches))
    store.close()
    gc.collect()  # The connections of diskcache's threads have files of their own.
    figures["ratio"] = size / sum(file.stat().st_blocks * 512 for file in Path(path).rglob("*"))
    return figures


def small_calls() -> None:
    """The whole time of calls that take Rust the least, which bounds what Python adds."""
    with tempfile.TemporaryDirectory(dir=".") as path, gzstore.open(path) as store:
        store["key"] = b"x" * 100
        store.flush()
        for call in ["store['key']", "store.get(b'absent')"]:
            print(call, f"{min(timeit.repeat(call, globals={'store': store}, repeat=3)):.2f} µs")


def main(folder: str) -> None:
    small_calls()
    files = sorted(Path(folder).rglob("*.html"))
    random.Random(0).shuffle(files)
    pages = {bytes(file.relative_to(folder)): file.read_bytes() for file in files if file.is_file()}
    rounds: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for name, opener in list(STORES.items()) * 3:
        with tempfile.TemporaryDirectory(dir=".") as path:
            for column, figure in measure(opener, path, pages).items():
                rounds[name][column].append(figure)
    for name, columns in rounds.items():
        print(name, {column: round(statistics.median(figures), 2) for column, figures in columns.items()})


if __name__ == "__main__":
    main(sys.argv[1])
