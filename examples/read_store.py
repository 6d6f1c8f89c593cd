#!/usr/bin/env python3
"""Read a closed or killed store as docs/format.md describes: list its keys, or write one value."""
import bz2, io, mmap, os, re, struct, sys, zlib
from collections import namedtuple
from pathlib import Path

GZIP, SKIP = bytes.fromhex("1f8b08040000000000ff"), bytes.fromhex("572a4d18")
RECORDS, HEADER, MARK, JOURNAL_HEADER, JOURNAL_RECORDS, SYNC_NOTE, PACKED, SPILLED = 1, 2, 4, 5, 6, 7, 8, 9
TOMBSTONE, NEWLINE, TIME, METADATA, CONTINUED, TOUCH = 1, 2, 4, 8, 16, 64
INFLATE = {"gz": lambda body: zlib.decompress(body, -15),  # stops before the trailer
           "deflate-blocks": lambda body: zlib.decompress(body, -15),
           "bzip2-blocks": bz2.decompress}
Block = namedtuple("Block", "kind content body end")
Mark = namedtuple("Mark", "epoch sequence number digest")

def fail(where, why):
    sys.exit(f"read_store.py: {where}: {why}")

def unpack(stream, layout):
    return struct.unpack("<" + layout, stream.read(struct.calcsize("<" + layout)))

def varint(stream):
    value = shift = 0
    while (byte := unpack(stream, "B")[0]) & 128:
        value, shift = value | (byte & 127) << shift, shift + 7
    return value | byte << shift

def mapped(path):
    with path.open("rb") as file:
        return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) if path.stat().st_size else b""

def envelope(gzip, n):
    return GZIP + struct.pack("<H2sH", n + 4, b"GZ", n) if gzip else SKIP + struct.pack("<I", n)

def block_at(data, at, identity, gzip=False):
    """The block at an offset, or None if it is cut or fails a check."""
    start = at + (16 if gzip else 8)
    n = int.from_bytes(data[start - (2 if gzip else 4):start], "little")
    if not 10 <= n <= (32743 if gzip else 2 << 20) or data[at:start] != envelope(gzip, n):
        return None
    directory, seed = data[start:start + n], (identity + at) % 2**32 if at else 0
    content = io.BytesIO(directory)
    if len(directory) < n or unpack(content, "I")[0] != zlib.crc32(directory[4:], seed):
        return None
    crc, end = unpack(content, "I")[0], start + n + varint(content)
    body = data[start + n:end]
    if end <= len(data) and zlib.crc32(body) == crc:
        return Block(unpack(content, "B")[0], content, body, end)

def fingerprint(*fields):
    x = 0
    for field in fields:
        x ^= field
        x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9 % 2**64
        x = (x ^ x >> 27) * 0x94D049BB133111EB % 2**64
        x ^= x >> 31
    return x

def read_mark(block):
    fields = block.content.read()[16:]
    if len(fields) == 9:  # format 1
        return Mark(0, *struct.unpack("<Q", fields[:8]), 0, None)
    return Mark(*struct.unpack("<4Q", fields))

def check_header(path, block, store):
    """Return the store's identity, which every file must share."""
    version, features = unpack(block.content, "II")
    if version not in (1, 2) or features:
        fail(path, f"needs a newer reader (format {version}, features {features:#x})")
    identity, = unpack(block.content, "Q")
    return identity if store in (None, identity) else fail(path, "belongs to another store")

def records(block, wanted, inflate=bytes):
    """Yield (flags, key, data). Only the wanted key's data is inflated; the others' is empty."""
    content, key, at = block.content, b"", 0
    varint(content)  # the inflated length
    while byte := content.read(1):
        flags = byte[0]
        key = key[:varint(content)] + content.read(varint(content))
        length = 0 if flags & TOMBSTONE else varint(content)
        if flags & TIME: varint(content)
        if flags & METADATA: content.read(varint(content))
        if flags & CONTINUED: varint(content)
        yield flags, key, inflate(block.body)[at:at + length] if length and key == wanted else b""
        at += length + bool(flags & NEWLINE)

def columns(stream, count):
    rows, layout = varint(stream), []
    for _ in range(count if rows else 0):
        code, = unpack(stream, "B")
        layout.append((code & 127, varint(stream) if code & 128 else 0))
    bits = int.from_bytes(stream.read((rows * sum(width for width, _ in layout) + 7) // 8), "little")
    for _ in range(rows):
        row = []
        for width, base in layout:
            row, bits = row + [base + bits % 2**width], bits >> width
        yield row

def packed_records(block, wanted, inflate):
    """As `records`. Without a dictionary a body is one frame."""
    content, key, at = block.content, b"", 0
    spill = block.body[-varint(content):] if block.kind == SPILLED else b""
    varint(content)  # the inflated length
    rows, _frames = list(columns(content, 6)), list(columns(content, 2))
    is_deflated, text = varint(content), content.read()
    while spill:
        end = 16 + int.from_bytes(spill[14:16], "little")
        text, spill = text + spill[16:end], spill[end + 10:]
    text = io.BytesIO(zlib.decompress(text, -15) if is_deflated else text)
    for flags, span, _time, metadata, _check, value_offset in rows:
        key = key[:varint(text)] + text.read(varint(text))
        text.read(metadata)
        length, flags = span - bool(flags & NEWLINE), flags | (CONTINUED if value_offset else 0)
        yield flags, key, inflate(block.body)[at:at + length] if length and key == wanted else b""
        at += span

def commit(pending, live):
    for flags, key, data in pending:
        if flags & TOMBSTONE: live.pop(key, None)
        elif flags & CONTINUED: live[key] += (data,)
        elif not flags & TOUCH: live[key] = (data,)
    pending.clear()

def log(root):
    """The span and path of each segment that is not replaced, in order."""
    found, paths, position = [], [], 1
    for path in (root / "segments").iterdir() if (root / "segments").is_dir() else ():
        if name := re.fullmatch(r"(\d{8,})(?:-(\d{8,})-(\d+))?\.(gz|zst|[^.]+-blocks)", path.name):
            found.append((int(name[1]), int(name[2] or name[1]), int(name[3] or 0), path))
    for first, last, generation, path in sorted(found):
        if not any(f <= first and last <= l and g > generation for f, l, g, _ in found):
            if first != position:
                fail(path, f"{'gap' if first > position else 'overlap'} at segment {position}")
            paths, position = paths + [(first, last, path)], last + 1
    return paths

def journal(root, first):
    return root / "journal" / f"{first:016}.journal"

def read_segment(root, span, is_last, store, live, wanted):
    """Apply the committed records. Return the store's identity, the last mark and the fingerprint."""
    first, last, path = span
    inflate = INFLATE.get(path.suffix[1:]) or fail(path, "the codec is not gzip, deflate or bzip2")
    data, gzip, pending, mark = mapped(path), path.suffix == ".gz", [], None
    header = block_at(data, 0, 0, gzip)
    if not header or header.kind != HEADER:
        fail(path, "damaged header")
    store, (identity,) = check_header(path, header, store), unpack(header.content, "Q")
    at = committed = header.end
    while block := block_at(data, at, identity, gzip):
        at = block.end
        if block.kind in (RECORDS, PACKED, SPILLED):
            pending += (records if block.kind == RECORDS else packed_records)(block, wanted, inflate)
        elif block.kind == MARK:
            mark, committed = read_mark(block), at
            commit(pending, live)
    # What follows the last mark must be in a journal.
    if not mark or committed < len(data) and not (is_last and journal(root, mark.sequence + 1).exists()):
        fail(path, f"damaged or cut short at byte {at}")
    return store, mark, fingerprint(identity, committed, mark.epoch, mark.sequence, first, last)

def read_journal(path, store, epoch, sequence, live, wanted):
    """Apply the whole writes of the journal named for sequence + 1. Return the new last write."""
    data, pending, at = mapped(path), [], 0
    if (header := block_at(data, 0, 0)) and header.kind == JOURNAL_HEADER:
        store, at = check_header(path, header, store), header.end
        own, *base = struct.unpack("<3Q", header.content.read()[8:] or bytes(24))
        epoch = own if own == epoch or base == [epoch, sequence] else fail(path, "is another copy's")
    identity = ((store or 0) + (sequence + 1) * 0x9E3779B9) % 2**64
    expected, intact = 0, at > 0
    while at >= 0:
        block = block_at(data, at, identity)
        if block and block.kind == SYNC_NOTE:
            at = block.end
            if unpack(block.content, "Q")[0] > sequence:
                fail(path, f"damaged: write {sequence + 1} was on the disk and cannot be read")
            continue
        if not block or block.kind != JOURNAL_RECORDS:
            intact, at = False, data.find(SKIP, at + 1)  # Look for later blocks.
            continue
        write, on_disk, place = (varint(block.content) for _ in range(3))
        intact, at = intact and (write, place // 2) == (sequence + 1, expected), block.end
        if intact:
            pending += records(block, wanted)
            expected += 1
            if place & 1:
                commit(pending, live)
                sequence, expected = write, 0
        elif on_disk > sequence:
            fail(path, f"damaged: write {sequence + 1} was on the disk and cannot be read")
    return epoch, sequence

def main(root, wanted):
    if (root / "INCOMPLETE").exists() or (root / "REPAIRED").exists():
        fail(root, "an unfinished backup or repair")
    paths, live, store, mark, marks, before = log(root), {}, None, Mark(0, 0, 0, None), [], None
    if not (paths or journal(root, 1).exists() or (root / "MANIFEST").exists()):
        fail(root, "not a store")
    for span in paths:
        store, mark, own = read_segment(root, span, span == paths[-1], store, live, wanted)
        marks.append((mark.number, mark.digest, own))
    number, digest, own = max(marks, key=lambda found: found[0], default=(0, 0, 0))
    if number and digest != (sum(found[2] for found in marks) - own) % 2**64:
        fail(root, "the segments are from different states of the store")
    epoch, sequence = mark.epoch, mark.sequence
    while sequence != before and (path := journal(root, sequence + 1)).exists():
        before, (epoch, sequence) = sequence, read_journal(path, store, epoch, sequence, live, wanted)
    if wanted is None:
        sys.stdout.buffer.writelines(key + b"\n" for key in sorted(live))
    else:
        sys.stdout.buffer.writelines(live.get(wanted) or fail(root, f"no key {sys.argv[2]!r}"))

if __name__ == "__main__":
    if len(sys.argv) not in (2, 3):
        sys.exit("usage: read_store.py STORE [KEY]")
    try:
        main(Path(sys.argv[1]), os.fsencode(sys.argv[2]) if sys.argv[2:] else None)
    except (OSError, ValueError, KeyError, struct.error, zlib.error) as error:
        fail(sys.argv[1], f"cannot read: {error}")
