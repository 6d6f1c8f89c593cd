"""The data source, in real Spark."""

import json
import os
import random
import re
import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress
from datetime import datetime, timezone
from pathlib import Path

import pytest
from pyspark import TaskContext
from pyspark.sql.types import StringType, StructType

import gzstore
from gzstore.spark._folders import Folder
from gzstore.spark._options import Options
from gzstore.spark._write import StoreWriter

MOMENT = datetime(2026, 1, 5, 1, 2, 3, 4000, tzinfo=timezone.utc)


def churn(store, seed):
    chance = random.Random(seed)
    for step in range(1500):
        key, action = f"{chance.choice('ab')}/{chance.randrange(500)}", chance.randrange(6)
        if action == 0:
            store.take(key)
        elif action == 1:
            store.touch(key, metadata=f"touch {step}")
        else:
            store.put(key, chance.randbytes(chance.randrange(900)), metadata=f"{seed} {step}")


def records(store, prefix=""):
    return [(it.key, it.value, it.metadata, it.time) for it in store.prefix(prefix)]


def rows(table):
    return sorted(tuple(row.values()) for row in table.toArrow().to_pylist())


def load(spark, path, **options):
    return spark.read.format("gzstore").options(**options).load(str(path))


def save(table, path, mode="append", **options):
    table.write.format("gzstore").options(**options).mode(mode).save(str(path))


def test_a_table_is_one_moment_beside_a_writer_and_fails_once_a_file_has_gone(spark, tmp_path):
    with gzstore.open(tmp_path, auto_compact=False) as store:
        churn(store, 1)
        store.flush()
        churn(store, 2)
        assert os.listdir(tmp_path / "journal") and len(os.listdir(tmp_path / "segments")) == 1
        table, expected = load(spark, tmp_path, part_size=200_000), records(store)
        assert rows(table) == expected and table.rdd.getNumPartitions() > 4
        assert rows(load(spark, tmp_path, prefix="b/1")) == records(store, "b/1")
        assert rows(load(spark, tmp_path, prefix="none")) == []
        churn(store, 3)
        store.flush()
        assert rows(table) == expected
        store.compact()
        with pytest.raises(Exception, match="00000001.gz was compacted away"):
            table.count()


def test_a_folder_of_stores_of_every_codec_is_one_table(spark, tmp_path):
    expected = []
    codecs = [{"codec": name} for name in ["gzip", "deflate", "zstd", "lz4", "snappy", "bzip2", "lzo"]]
    for seed, options in enumerate([*codecs, {"dictionary": True}]):
        with gzstore.open(tmp_path / f"é {seed}", auto_compact=False, **options) as store:
            churn(store, seed)
            expected += records(store)
    assert rows(load(spark, tmp_path)) == sorted(expected)
    (tmp_path / "other").mkdir()
    with pytest.raises(Exception, match="other is not a gzstore"):
        load(spark, tmp_path).count()


def test_columns_are_chosen_and_keys_alone_inflate_nothing(spark, tmp_path):
    with gzstore.open(tmp_path) as store:
        store.put("é", bytes(range(256)), metadata="200", time=MOMENT)
    typed = spark.read.format("gzstore").schema("Value binary, key string").load(f"file://{tmp_path}")
    assert rows(typed) == [(bytes(range(256)), "é")]
    (segment,) = (tmp_path / "segments").iterdir()
    segment.write_bytes(segment.read_bytes().replace(b"abc", b"abd"))
    assert rows(load(spark, tmp_path, columns="key")) == [("é".encode(),)]
    assert rows(load(spark, tmp_path, columns="time, metadata", text=True)) == [(MOMENT, "200")]
    for options, message in [({}, "is damaged"), ({"prefx": "a"}, "no option 'prefx'")]:
        with pytest.raises(Exception, match=message):
            load(spark, tmp_path, **options).count()


def numbers(spark, fail=lambda partition, attempt: None):
    """3 partitions of 30,000 rows. Each task calls `fail` once two batches have gone to its writer."""

    def generate(partition):
        for number in range(partition, 90_000, 3):
            if number // 3 == 25_000:
                fail(partition, TaskContext.get().attemptNumber())
            yield str(number), str(number) * 20

    return spark.sparkContext.range(3, numSlices=3).flatMap(generate).toDF("key string, value string")


def test_a_task_that_is_killed_while_it_writes_leaves_each_row_once(spark, tmp_path):
    out, killed = tmp_path / "out", tmp_path / "killed"

    def kill_a_writer(partition, attempt):
        for _ in range(1000 if (partition, attempt) == (0, 0) else 0):
            for worker in filter(str.isdigit, os.listdir("/proc")):
                with suppress(OSError):
                    files = map(os.readlink, Path(f"/proc/{worker}/fd").iterdir())
                    if any(file.startswith(str(out)) and file.endswith(".journal") for file in files):
                        killed.touch()
                        return os.kill(int(worker), signal.SIGKILL)
            time.sleep(0.01)

    save(numbers(spark, kill_a_writer), out, codec="zstd")
    assert killed.exists()
    assert [name[:19] for name in sorted(os.listdir(out))] == [f"part-0000{n}-of-00003" for n in range(3)]
    assert load(spark, out).selectExpr("count(*)", "count(distinct key)").first() == (90_000, 90_000)
    subprocess.run([sys.executable, "-m", "gzstore", "merge", tmp_path / "all", *out.iterdir()], check=True)
    with gzstore.open(tmp_path / "all", "r") as store:
        assert (len(store), store["59999"], store.stats()["codecs"]) == (90_000, b"59999" * 20, ["zstd"])

    before = sorted(os.listdir(out))
    with pytest.raises(Exception, match="ZeroDivisionError"):
        save(numbers(spark, lambda partition, _: 1 / (2 - partition)), out, "overwrite")
    assert sorted(name for name in os.listdir(out) if name[0] != ".") == before
    shutil.rmtree(out / before[1])
    with pytest.raises(Exception, match="has 2 of the 3 stores"):
        load(spark, out).count()


def test_a_repeated_key_keeps_its_newest_row_and_bad_tables_are_refused(spark, tmp_path):
    def table(*times):
        values = ", ".join(f"('k', '{time}', timestamp_millis({time}))" for time in times)
        return spark.sql(f"select * from values {values} as t(key, value, time)").coalesce(1)

    out = tmp_path / "out"
    save(table(2, 3, 1), out)
    save(table(-1), out)
    assert rows(load(spark, out, columns="value", text=True)) == [("-1",), ("3",)]
    save(table(2, 3, 1).drop("time"), out, "overwrite")
    assert rows(load(spark, out, columns="value", text=True)) == [("1",)]

    (tmp_path / "notes/journal").mkdir(parents=True)
    (tmp_path / "notes/MANIFEST").write_text("mine")
    for bad, path, message in [
        (table(1).selectExpr("key", "string(null) as value"), out, 'the row "k": its value is null'),
        (table(1).selectExpr("key", "value", "1 as url"), out, "no column 'url'"),
        (table(1), next(out.iterdir()), "is a store"),
        (table(1), tmp_path, "notes is no store, so it is not overwritten"),
    ]:
        with pytest.raises(Exception, match=message):
            save(bad, path, "overwrite")
    assert len(os.listdir(out)) == 1


@pytest.mark.parametrize("failing", ["move", "remove"])
def test_an_overwrite_that_fails_in_its_commit_is_undone_or_refused(tmp_path, monkeypatch, failing):
    for name in "ab":
        gzstore.open(tmp_path / name).close()
    schema = StructType().add("key", StringType()).add("value", StringType())
    writer, works = StoreWriter(Options({"path": str(tmp_path)}), schema, True), getattr(Folder, failing)
    messages = [writer.write(iter([])) for _ in range(2)]

    def fail(folder, name, *more):
        return 1 / 0 if name in ("b", messages[1].name) else works(folder, name, *more)

    monkeypatch.setattr(Folder, failing, fail)
    pytest.raises(ZeroDivisionError, writer.commit, messages)
    pytest.raises(gzstore.DiskError, Folder(str(tmp_path)).stores)
    writer.abort(messages)
    if failing == "move":
        assert sorted(os.listdir(tmp_path)) == ["a", "b"]
    else:
        assert len(list(tmp_path.glob("part-*/MANIFEST"))) == 2
        pytest.raises(gzstore.DiskError, Folder(str(tmp_path)).stores)


def test_spark_reads_and_writes_a_bucket(spark, s3, tmp_path):
    with gzstore.open(tmp_path, auto_compact=False) as store:
        churn(store, 1)
        store.flush()
        churn(store, 2)
        expected = records(store)
    url, options = s3.upload(tmp_path, "spark"), {"storage_options": json.dumps(s3.direct)}
    table = load(spark, url, part_size=400_000, **options)
    for mode in ["append", "overwrite"]:
        save(table, "s3://bucket/out", mode, **options)
    assert rows(load(spark, "s3://bucket/out", **options)) == expected
    assert len(s3.files.ls("bucket/out")) == table.rdd.getNumPartitions() > 1
    s3.files.rm(f"{url}/segments", recursive=True)
    for reader in [table, load(spark, url, **options)]:
        with pytest.raises(Exception, match="00000001.gz is .*missing"):
            reader.count()


def test_the_code_of_the_manual_runs(spark, s3, tmp_path):
    page = (Path(__file__).parents[2] / "docs/clusters.md").read_text()
    code = "\n".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL))
    with gzstore.open(tmp_path / "pages") as store:
        store["https://example.com/"] = "<html>"
    s3.upload(tmp_path / "pages", "manual")
    code = code.replace("/data", str(tmp_path)).replace("s3://bucket/pages", "s3://bucket/manual")
    exec(code, {"spark": spark, "credentials": s3.direct})
    assert load(spark, tmp_path / "out").count() == 1
