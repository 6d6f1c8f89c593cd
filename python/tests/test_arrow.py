from datetime import datetime, timezone
from pathlib import Path

import duckdb
import polars
import pytest

import gzstore

MOMENT = datetime(2026, 1, 5, tzinfo=timezone.utc)


@pytest.mark.parametrize("codec", ["gzip", "deflate", "zstd", "lz4", "snappy", "bzip2", "lzo", "lzop"])
def test_duckdb_and_polars_read_the_live_rows(codec):
    with gzstore.open("store", codec=codec) as store:
        store.update({"a": "old", "dead": "", "other": "3"})
        store.flush()
        store.put("a", "é", metadata="200", time=MOMENT)
        del store["dead"]
        table, text = store.arrow("a"), store.arrow(columns=["value", "key"], text=True)
        store["later"] = ""
    for _ in range(2):
        assert polars.DataFrame(table).rows() == [(b"a", "é".encode(), b"200", MOMENT)]
        assert duckdb.from_arrow(text).order("key").fetchall() == [("é", "a"), ("3", "other")]


def test_many_rows_come_in_several_batches(store):
    store.update((b"%d" % number, b"x" * 200) for number in range(40_000))
    counts = duckdb.from_arrow(store.arrow()).aggregate("count(distinct key), sum(octet_length(value))")
    assert counts.fetchall() == [(40_000, 8_000_000)]


def test_keys_alone_read_no_value_and_damage_is_never_a_short_table(store):
    store["a"] = bytes(range(256))
    store.close()
    (segment,) = Path("store/segments").iterdir()
    segment.write_bytes(segment.read_bytes().replace(b"abc", b"abd"))
    reader = gzstore.open("store", "r")
    assert polars.DataFrame(reader.arrow(columns=["key"])).rows() == [(b"a",)]
    with pytest.raises(duckdb.Error, match="damaged"):
        duckdb.from_arrow(reader.arrow()).fetchall()


def test_what_is_no_text_or_no_column_is_named(store):
    store["image"] = b"\xff"
    with pytest.raises(duckdb.Error, match='the value of "image" is not UTF-8'):
        duckdb.from_arrow(store.arrow(text=True)).fetchall()
    for columns in [[], ["key", "key"], ["size"]]:
        pytest.raises(gzstore.ArgumentError, store.arrow, columns=columns)
