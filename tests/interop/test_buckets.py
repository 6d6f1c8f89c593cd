"""Stores in MinIO."""

import json
import pickle
import random
import subprocess
import sys

import duckdb
import fsspec
import pyarrow
import pytest

import gzstore


def value(number):
    return random.Random(number).randbytes(500)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pages")
    with gzstore.open(folder, auto_compact=False) as store:
        store.update((f"key{number}", value(number)) for number in range(60_000))
    with gzstore.open(folder) as store:
        store.delete_prefix("key9")
    return folder


@pytest.fixture(scope="module")
def url(s3, folder):
    return s3.upload(folder, "pages")


@pytest.fixture
def store(s3, url):
    yield gzstore.open(url, "r", storage_options=s3.proxied, cache_size=0)
    s3.spoil = None


def test_a_get_takes_two_requests_and_a_scan_a_few_large_ones(s3, folder, url, store):
    opening = s3.requests_of(lambda: gzstore.open(url, "r", storage_options=s3.proxied))
    assert len(opening) < 8 and sum(size for _, size in opening) < 400_000
    store.get_many(f"key{number}" for number in range(0, 60_000, 1000))
    for number in range(10_007, 60_000, 997):
        requests = s3.requests_of(lambda: store[f"key{number}"] == value(number) or pytest.fail())  # noqa: B023
        assert len(requests) <= 2 and sum(size for _, size in requests) < 70_000
    assert "key9" not in store and len(store) == 58_889

    rows = {}
    requests = s3.requests_of(lambda: rows.update((entry.key, entry.value) for entry in store.scan()))
    assert rows == dict(gzstore.open(folder, "r").items())
    assert len(requests) < 25 and [size for _, size in requests].count(8 << 20) >= 3


def test_all_that_reads_works_with_a_url(s3, url, store, tmp_path):
    assert duckdb.from_arrow(store.arrow("key1")).aggregate("count(*)").fetchall() == [(11_111,)]
    assert pyarrow.table(store.arrow("key12")).num_rows == 1111
    assert sum(len(list(part)) for part in pickle.loads(pickle.dumps(store.parts(size=8 << 20)))) == 58_889
    assert pickle.loads(pickle.dumps(store.dataset("key5")))[0] == (b"key5", value(5))
    assert store.export(tmp_path / "out", "dump", prefix="key123")["stored"] == 111
    assert gzstore.verify(url, storage_options=s3.direct)["damage"] == []
    pytest.raises(gzstore.ArgumentError, gzstore.open, url, storage_options=s3.direct)


def test_a_program_ends_well_though_it_leaves_reads_under_way(s3, url):
    program = """
import itertools, json, sys, gzstore
store = gzstore.open(sys.argv[1], "r", storage_options=json.loads(sys.argv[2]), threads=4)
list(itertools.islice(store.values(), 300))
next(store.scan())
"""
    subprocess.run([sys.executable, "-c", program, url, json.dumps(s3.proxied)], check=True, timeout=100)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [(lambda status, content: (status, content[:-1]), "the reply has"), (lambda *_: (403, b""), "Forbidden")],
)
def test_a_short_or_failed_reply_is_an_error(s3, store, spoil, message):
    s3.spoil = spoil
    for read in [lambda: store["key1"], lambda: list(store.scan())]:
        with pytest.raises(gzstore.DiskError, match=f"s3://bucket/pages/segments/.*{message}"):
            read()
    s3.spoil = None
    assert store["key1"] == value(1)


@pytest.mark.parametrize("protocol", ["s3", "memory"])
def test_a_changed_object_and_a_partial_upload_are_errors(s3, tmp_path, protocol):
    with gzstore.open(tmp_path) as store:
        store["key"] = "value"
    files, options = (s3.files, s3.direct) if protocol == "s3" else (fsspec.filesystem("memory"), None)
    url = f"{protocol}://bucket/changing"
    files.put(f"{tmp_path}/", f"{url}/", recursive=True)
    (segment,) = files.find(f"{url}/segments")
    assert gzstore.open(url, "r", storage_options=options)["key"] == b"value"
    store = gzstore.open(url, "r", storage_options=options)
    files.pipe(segment, files.cat(segment)[::-1])
    with pytest.raises(gzstore.DiskError, match="changed"):
        store["key"]
    files.rm(segment)
    with pytest.raises(gzstore.DiskError, match="00000001.gz is missing; close the store and upload all"):
        gzstore.open(url, "r", storage_options=options)
