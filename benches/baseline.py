"""The usual Python ingest: a process pool reads and parses, a queue feeds one rolling gzip writer."""

import gzip
import json
import multiprocessing
import queue
import sys
import threading
from pathlib import Path

RECORDS_PER_FILE = 1000


def read(path):
    return json.dumps(json.loads(path.read_bytes()), separators=(",", ":")).encode() + b"\n"


def write(lines, folder):
    file = None
    for number, line in enumerate(iter(lines.get, None)):
        if number % RECORDS_PER_FILE == 0:
            file and file.close()
            # gzstore's level, rather than Python's much slower default of 9.
            file = gzip.open(folder / f"{number // RECORDS_PER_FILE + 1:05}.jsonl.gz", "wb", compresslevel=4)
        file.write(line)
    file and file.close()


if __name__ == "__main__":
    source, out = map(Path, sys.argv[1:])
    lines = queue.Queue(maxsize=256)
    with multiprocessing.Pool() as pool:
        writer = threading.Thread(target=write, args=(lines, out))
        writer.start()
        for line in pool.imap(read, sorted(source.rglob("*.json")), chunksize=16):
            lines.put(line)
    lines.put(None)
    writer.join()
