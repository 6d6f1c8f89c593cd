"""Times each feature through the command and through Python, at three sizes.

Usage: features.py GZSTORE FOLDER, with the release wheel and pyarrow installed. The records are the text
files of FOLDER, cut at blank lines, over and over. Prints seconds and peak private memory, from one run.
Linux only.
"""

import itertools
import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from dumps import measure

SIZES = [10**6, 5 * 10**7, 5 * 10**8]
READ, NEW, COPY = 's = gzstore.open("store", "r")', 's = gzstore.open("out")', 's = gzstore.open("copy")'
KEYS = "keys = list(itertools.islice(s, 0, None, max(len(s) // 1000, 1)))[:1000]"

# A name, the command's arguments, and Python's preparation and work. `copy` is a fresh copy of `store`.
FEATURES = [
    ("Load JSON Lines", "ingest out rows --key-field id", NEW, 's.ingest("rows", key_field="id")'),
    ("Load with a dictionary", "ingest out rows --key-field id --dictionary", "", ""),
    ("Load by put", "", NEW, 'for n, line in enumerate(open("rows", "rb")): s[b"%d" % n] = line'),
    ("Load files", "ingest out files", NEW, 's.ingest("files")'),
    ("Load a dump", "import out dump", NEW, 's.ingest("dump", format="dump")'),
    ("Load WARC", "ingest out warc --format warc", NEW, 's.ingest("warc", format="warc")'),
    ("Resume a finished load", "ingest copy rows --key-field id --skip-existing", "", ""),
    ("One long value in", "put out key rows", NEW, 's.put_from("key", open("rows", "rb"))'),
    *(
        (f"Export {kind}", f"export store out --format {kind}", READ, f's.export("out", "{kind}")')
        for kind in ["json", "rows", "dump", "warc", "files"]
    ),
    ("Roll files", "roll files out", "", ""),
    ("One get, with opening", "get store first", "", f'{READ}; s["first"]'),
    ("1,000 gets", "", f"{READ}; {KEYS}", "for key in keys: s[key]"),
    ("One put, with opening", "put copy key /dev/null", "", f'{COPY}; s["key"] = ""'),
    ("All keys", "list store", READ, "for key in s: pass"),
    ("All keys with times", "list store --long", READ, 'for entry in s.prefix(""): entry.time'),
    ("A sample of 1,000", "export store - --format rows --sample 1000", "", ""),
    ("A filter by time", "list store --before 2000-01-01", "", ""),
    ("Search all values", "grep store unsafe", READ, 'for entry in s.scan(): b"unsafe" in entry.value'),
    ("All values in key order", "export store - --format json --prefix=", READ, "for _ in s.items(): pass"),
    ("Arrow", "", READ, "for _ in pyarrow.RecordBatchReader.from_stream(s.arrow()): pass"),
    (
        "Arrow without values",
        "",
        READ,
        'for _ in pyarrow.RecordBatchReader.from_stream(s.arrow(columns=["key", "time"])): pass',
    ),
    ("A dataset and 1,000 reads", "", READ, "d = s.dataset(); [d[n * 7919 % len(d)] for n in range(1000)]"),
    ("Plan parts", "", READ, 's.parts("0", size=2**22)'),
    ("Delete by age", "prune copy --since 2000-01-01", COPY, "s.retain(lambda *_: False)"),
    ("Delete a prefix", "delete copy --prefix 0", COPY, 's.delete_prefix("0")'),
    ("Compact and sort", "compact copy --sort", COPY, "s.compact(sort=True)"),
    ("Move to zstd", "compact copy --codec zstd", "", ""),
    ("Merge into a new store", "merge out store", NEW, 's.merge(gzstore.open("store", "r"))'),
    ("Merge into a copy", "merge copy store", COPY, 's.merge(gzstore.open("store", "r"))'),
    ("Back up", "backup store out", READ, 's.backup("out")'),
    ("Verify", "verify store", "", 'gzstore.verify("store")'),
    ("Repair", "repair copy", "", 'gzstore.repair("copy")'),
    ("Compress a file", "compress rows out --codec gzip", "", ""),
    ("Decompress a file", "decompress rows.gz out", "", ""),
]

PROGRAM = """
import gzstore, itertools, time{imports}
s = None
{prepare}
start = time.perf_counter()
{work}
s is None or s.close()
open("seconds", "w").write(str(time.perf_counter() - start))
"""


def write_rows(folder: Path, size: int) -> None:
    paths = sorted(path for path in folder.rglob("*") if path.is_file() and path.stat().st_size < 10**6)
    with open("rows", "w") as rows:
        print(json.dumps({"id": "first"}), file=rows)
        for turn, path in ((turn, path) for turn in itertools.count() for path in paths):
            text = path.read_bytes().decode(errors="replace")
            paragraphs = [] if "\ufffd" in text else text.split("\n\n")
            for at in range(0, len(paragraphs), 8):
                key = f"{turn}/{path.relative_to(folder)}/{at}"
                size -= rows.write(json.dumps({"id": key, "text": paragraphs[at : at + 8]}) + "\n")
                if size < 0:
                    return


def clear() -> None:
    subprocess.run("rm -rf out copy; cp -r store copy; sync", shell=True, check=True)


def main(command: str, folder: Path) -> None:
    columns: list[list[str]] = [[] for _ in FEATURES]
    for size in SIZES:
        write_rows(folder, size)
        exports = [f"export store {kind} --format {kind}" for kind in ["dump", "warc", "files"]]
        for arguments in ["ingest store rows --key-field id", "compress rows rows.gz", *exports]:
            subprocess.run([command, *arguments.split()], check=True, capture_output=True)
        for cells, (_, arguments, prepare, work) in zip(columns, FEATURES, strict=True):
            imports = ", pyarrow" if "pyarrow" in work else ""
            program = PROGRAM.format(imports=imports, prepare=prepare, work=work)
            lines = [arguments and [command, *arguments.split()], work and [sys.executable, "-c", program]]
            for line in lines:
                cells.append("")
                if line:
                    clear()
                    seconds, mib = measure(line)
                    seconds = float(Path("seconds").read_text()) if line[0] != command else seconds
                    cells[-1] = f"{seconds:.3f}" if size == SIZES[0] else f"{seconds:.2f} ({mib:.0f})"
        for name in ["store", "dump", "warc", "files"]:
            shutil.rmtree(name)
        os.remove("rows.gz")
    heads = [f"{way}, {size // 10**6} MB" for way in ["Command", "Python"] for size in SIZES]
    print("| |", " | ".join(heads), "|\n|---|" + "--:|" * len(heads))
    for cells, (name, *_) in zip(columns, FEATURES, strict=True):
        print("|", " | ".join([name, *cells[0::2], *cells[1::2]]), "|")


if __name__ == "__main__":
    binary, source = Path(sys.argv[1]).resolve(), Path(sys.argv[2]).resolve()
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        main(str(binary), source)
