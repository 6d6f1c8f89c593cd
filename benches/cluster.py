"""Spark through the data source beside spark.read.text, and the requests of reads from MinIO.

python benches/cluster.py STORE, with the release wheel, the packages of tests/interop/run.sh and minio.
No value may have a newline.
"""

import multiprocessing
import os
import random
import statistics
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

from pyspark.sql import SparkSession

import gzstore.spark

sys.path.append(str(Path(__file__).parents[1] / "tests/interop"))
import local_s3  # noqa: E402

ROUNDS = 3


def timed(work):
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def report_spark(path, lines, scratch, cores, total):
    # Else a task's Python worker would have a core to itself.
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:cores])
    settings = {"spark.driver.host": "127.0.0.1", "spark.ui.enabled": "false"}
    settings["spark.ui.showConsoleProgress"] = "false"
    spark = SparkSession.builder.master(f"local[{cores}]").config(map=settings).getOrCreate()
    spark.sparkContext.setLogLevel("ERROR")
    gzstore.spark.register(spark)

    def read(table):
        assert table.selectExpr("sum(octet_length(value))").first()[0] == total

    jobs = {
        "spark.read.text": lambda: read(spark.read.text(lines)),
        "gzstore": lambda: read(spark.read.load(path, "gzstore")),
    }
    seconds = defaultdict(list)
    for _ in range(ROUNDS + 1):
        for name, job in jobs.items():
            # The first run after the other job pays for its garbage and compiled code.
            job()
            seconds[name].append(timed(job))
    medians = {name: statistics.median(times[1:]) for name, times in seconds.items()}
    if cores > 1:
        text, table = spark.read.text(lines), spark.read.load(path, "gzstore")
        medians["copy as text"] = timed(lambda: text.write.text(f"{scratch}/text", "gzip"))
        medians["copy as stores"] = timed(lambda: table.write.save(f"{scratch}/stores", "gzstore", "append"))
    spark.stop()
    print(*(f"{cores} cores, {name}: {seconds:.2f} s" for name, seconds in medians.items()), sep="\n")


def report_requests(path, store):
    def show(name, requests, count=1):
        size = sum(size for _, size in requests)
        print(f"{name}: {len(requests) / count:.2f} requests, {size / count:,.0f} bytes")

    keys = random.Random(1).sample(list(store), 4000)
    with local_s3.serve() as s3:
        url = s3.upload(path, "store")
        show("open", s3.requests_of(lambda: gzstore.open(url, "r", storage_options=s3.proxied)))
        remote = gzstore.open(url, "r", storage_options=s3.proxied)
        show("first get", s3.requests_of(lambda: remote[keys[0]]))
        remote.get_many(keys[1:3000])
        show("get", s3.requests_of(lambda: [remote[key] for key in keys[3000:]]), 1000)
        show("scan", s3.requests_of(lambda: sum(len(entry.value) for entry in remote.scan())))
        remote = gzstore.open(url, "r", storage_options=s3.direct)
        remote.get_many(keys[:3000])
        print(f"get: {timed(lambda: [remote[key] for key in keys[3000:]]):.2f} ms")
        for name, source in [("MinIO", remote), ("disk", store)]:
            print(f"scan of {name}: {timed(lambda: sum(it.size for it in source.scan())):.2f} s")  # noqa: B023


def main(path):
    with gzstore.open(path, "r") as store, tempfile.TemporaryDirectory() as scratch:
        stats, lines = store.stats(), f"{scratch}/lines"
        print(f"{stats['keys']:,} keys, {stats['raw_bytes']:,} bytes, {stats['stored_bytes']:,} stored")
        store.export(lines, "json", codec="gzip", records_per_file=stats["keys"] // 8 + 1)
        for cores in [1, 2]:
            arguments = (path, lines, scratch, cores, stats["raw_bytes"])
            process = multiprocessing.get_context("spawn").Process(target=report_spark, args=arguments)
            process.start()
            process.join()
        report_requests(path, store)


if __name__ == "__main__":
    main(str(Path(sys.argv[1]).resolve()))
