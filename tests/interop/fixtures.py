"""Writes tests/fixtures/codecs with Hadoop and the command-line tools.

A file's name has the number of lines that it decodes to.
"""

import bz2
import subprocess
import tempfile
from pathlib import Path

import hadoop

out = Path(__file__).resolve().parents[1] / "fixtures" / "codecs"
out.mkdir(exist_ok=True)
with tempfile.TemporaryDirectory() as scratch:
    plain = {count: Path(scratch, str(count)) for count in [0, 1, 800]}
    for count, path in plain.items():
        path.write_bytes(hadoop.numbered_lines(count))
    cases = [("hadoop", 0, 1), ("hadoop", 1, 1), ("hadoop", 800, 1 << 20), ("pieces", 800, 4096)]
    hadoop.run(
        ("compress", plain[count], out / f"{name}-{count}{extension}", bytes_per_write)
        for name, count, bytes_per_write in cases
        for extension in hadoop.EXTENSIONS
    )
    tools = {"tool-800.lz4": ["lz4"], "tool-800.lzo": ["lzop"], "crc-800.lzo": ["lzop", "-9", "--crc32", "-CC"]}
    for name, command in tools.items():
        (out / name).write_bytes(subprocess.check_output([*command, "-c"], input=plain[800].read_bytes()))

blocks = out / "blocks-1500.bz2"
size = blocks.write_bytes(bz2.compress(hadoop.numbered_lines(1500), 1))
ranges = [(start, min(start + step, size)) for step in [250, 1100] for start in range(0, size, step)]
rows, first = [], 0
for (start, end), count in zip(ranges, hadoop.run(("split", blocks, *bounds) for bounds in ranges), strict=True):
    first = first if start else 0
    rows.append(f"{start}\t{end}\t{first}\t{count}\n")
    first += int(count)
(out / "splits.tsv").write_text("".join(rows))
