"""Times `gzstore ingest` on a GB of each kind of dump, and on WARC beside FastWARC feeding rocksdict.

Usage: dumps.py GZSTORE ROWS.jsonl KEY_FIELD PAGES_FOLDER, with fastwarc and rocksdict installed.
Prints the medians of three interleaved rounds. Linux only.
"""

import gzip
import io
import itertools
import json
import os
import select
import shutil
import statistics
import subprocess
import sys
import tarfile
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

SIZE = 10**9


def peer(warc: str, store: str) -> None:
    from fastwarc.warc import ArchiveIterator, WarcRecordType
    from rocksdict import DBCompressionType, Options, Rdict

    options = Options(raw_mode=True)
    options.set_compression_type(DBCompressionType.zstd())
    options.increase_parallelism(2)
    database = Rdict(store, options)
    with open(warc, "rb") as file:
        for record in ArchiveIterator(file, record_types=WarcRecordType.response, auto_decode="all"):
            headers = json.dumps(record.http_headers.astuples()).encode()
            database[record.headers["WARC-Target-URI"].encode()] = headers + record.reader.read()
    database.flush()
    database.close()


def rows(path: Path, field: str) -> Iterator[list[bytes]]:
    """Batches of the file's rows, over and over with new keys."""
    lines, name = path.read_bytes().splitlines(), b'"%s":"' % field.encode()
    for turn in range(round(SIZE / path.stat().st_size)):
        for start in range(0, len(lines), 1000):
            yield [line.replace(name, name + b"%d/" % turn, 1) for line in lines[start : start + 1000]]


def make_json(folder: Path, source: Path, field: str) -> None:
    with (
        open(folder / "lines", "wb") as lines,
        open(folder / "array", "wb") as array,
        tarfile.open(folder / "tar", "w") as tar,
    ):
        for number, batch in enumerate(rows(source, field)):
            text, member = b"\n".join(batch) + b"\n", tarfile.TarInfo(f"{number}.jsonl")
            member.size = lines.write(text)
            tar.addfile(member, io.BytesIO(text))
            array.write((b"," if number else b"[") + b",".join(batch))
        array.write(b"]")


def make_warc(path: Path, pages: Path) -> None:
    """As Common Crawl's: a request and a decoded response for each page, each in a gzip member."""
    files, total = sorted(pages.rglob("*.html"), key=lambda file: file.name[::-1]), 0
    with open(path, "wb") as out:
        for number, file in enumerate(itertools.cycle(files)):
            response = (
                b"HTTP/1.1 200 OK\r\nContent-Type: text/html\r\nServer: test\r\n\r\n" + file.read_bytes()
            )
            for kind, block in [("request", b"GET / HTTP/1.1\r\n\r\n"), ("response", response)]:
                head = (
                    f"WARC/1.0\r\nWARC-Type: {kind}\r\nWARC-Target-URI: https://example.com/{file.name}?{number}\r\n"
                    f"WARC-Date: 2026-01-05T14:30:00Z\r\nContent-Type: application/http; msgtype={kind}\r\n"
                    f"Content-Length: {len(block)}\r\n\r\n"
                )
                out.write(gzip.compress(head.encode() + block + b"\r\n\r\n", 3))
            total += len(response)
            if total >= SIZE:
                break


def measure(command: list[str | Path]) -> tuple[float, float]:
    """Seconds, and the peak of private memory in MiB."""
    subprocess.run(["sync"], check=True)
    start, peak = time.perf_counter(), 0
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    ended = os.pidfd_open(process.pid)
    while not select.select([ended], [], [], 0.01)[0]:
        status = Path(f"/proc/{process.pid}/status").read_text().splitlines()
        peak = max([peak, *(int(line.split()[1]) for line in status if line.startswith("RssAnon"))])
    os.close(ended)
    if process.wait():
        sys.exit(f"{command} failed")
    return time.perf_counter() - start, peak / 1024


def main(gzstore: str, source: str, field: str, pages: str) -> None:
    with tempfile.TemporaryDirectory(dir=".") as name:
        folder = Path(name)
        store, warc = folder / "store", folder / "warc.gz"
        make_json(folder, Path(source), field)
        make_warc(warc, Path(pages))
        ingest: list[str | Path] = [gzstore, "ingest", store]
        commands = {
            kind: [*ingest, folder / kind, "--key-field", field] for kind in ["lines", "array", "tar"]
        }
        commands["WARC"] = [*ingest, warc, "--format", "warc"]
        commands["WARC, zstd"] = [*commands["WARC"], "--codec", "zstd"]
        commands["WARC, peer"] = [sys.executable, __file__, "peer", warc, store]
        results: dict[str, list[tuple[float, float]]] = {kind: [] for kind in commands}
        for kind in list(commands) * 3:
            results[kind].append(measure(commands[kind]))
            shutil.rmtree(store)
        for kind, rounds in results.items():
            seconds, memory = map(statistics.median, zip(*rounds, strict=True))
            print(f"| {kind} | {seconds:.1f} | {memory:.0f} |")


if __name__ == "__main__":
    if sys.argv[1] == "peer":
        peer(*sys.argv[2:])
    else:
        main(*sys.argv[1:])
