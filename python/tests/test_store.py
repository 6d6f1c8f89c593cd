import ctypes
import gzip
import io
import json
import random
import subprocess
import sys
from collections.abc import MutableMapping
from datetime import datetime, timedelta, timezone
from pathlib import Path

import pytest

import gzstore

MOMENT = datetime(1969, 7, 20, 21, 17, 40, 123000, timezone(timedelta(hours=1)))


def test_it_behaves_as_a_dict_does(store):
    assert isinstance(store, MutableMapping)
    model, chance = {}, random.Random(0)
    steps = [
        lambda it, key, value: it.__setitem__(key, value),
        lambda it, key, value: it.update({key + b"!": value}),
        lambda it, key, value: it.setdefault(key, value),
        lambda it, key, value: it.__delitem__(key),
        lambda it, key, value: it[key],
        lambda it, key, value: it.get(key, 1),
        lambda it, key, value: it.pop(key),
        lambda it, key, value: it.pop(key, None),
        lambda it, key, value: (key in it, len(it)),
    ]

    def outcome(step, *arguments):
        try:
            return step(*arguments)
        except KeyError as error:
            return error.args

    for number in range(5000):
        step, key, value = chance.choice(steps), b"%d" % chance.randrange(900), chance.randbytes(number % 3)
        assert outcome(step, store, key, value) == outcome(step, model, key, value)
        if number % 2000 == 0:
            store.flush()
    items = sorted(model.items())
    assert store == model and list(store.items()) == items
    assert list(zip(store, store.values(), strict=True)) == items
    assert list(reversed(store)) == sorted(model, reverse=True)
    assert store.popitem() == items[0]
    store.clear()
    assert not store
    pytest.raises(KeyError, store.popitem)


def test_text_and_buffers_are_bytes_and_nothing_else_is(store):
    store["é"] = bytearray(b"1")
    store[memoryview(b"a-b")[::2]] = "é"
    assert dict(store) == {"é".encode(): b"1", b"ab": "é".encode()}
    for wrong in [1, None, [1]]:
        pytest.raises(TypeError, store.put, "key", wrong)
    pytest.raises(TypeError, store.get_many, "ab")
    assert store.get_many(key for key in ["é", "absent"]) == [b"1", None]


def test_entries_have_metadata_and_times(store):
    store.put("a", "value", metadata="200", time=MOMENT)
    entry = store.entry("a")
    assert store.touch("a", metadata=b"304") and not store.touch("absent")
    assert (entry.key, entry.value, entry.size, entry.metadata, entry.time) == (
        b"a",
        b"value",
        5,
        b"200",
        MOMENT,
    )
    assert store.entry("a").metadata == b"304" and store.entry("a").time > MOMENT
    assert gzip.decompress(store.get_gzip("a")) == b"value"
    with pytest.raises(gzstore.ArgumentError, match="time zone"):
        store.put("a", "", time=datetime(2026, 1, 5))


def test_prefixes_ranges_and_snapshots(store):
    store.update(dict.fromkeys(["a", "b/1", "b/2", "c"], "old"))
    snapshot = store.snapshot()
    assert store.pop_first("b/") == (b"b/1", b"old") and store.delete_prefix("c") == 1
    store.compact(sort=True)

    def keys(entries):
        return b" ".join(entry.key for entry in entries)

    assert keys(snapshot.prefix("b/", reverse=True)) == b"b/2 b/1"
    assert keys(snapshot.range("b/1", "c")) == b"b/1 b/2"
    assert keys(store.range(stop="z")) == keys(store.scan()) == b"a b/2"


def test_a_batch_applies_whole_or_not_at_all(store):
    with store.batch() as batch:
        batch.expect("a", None)
        batch.put("a", "1")
    with pytest.raises(gzstore.ConflictError), store.batch() as batch:
        batch.delete("a")
        batch.expect("b", "2")
    with pytest.raises(ZeroDivisionError), store.batch() as batch:
        batch.delete("a")
        raise ZeroDivisionError
    assert store == {b"a": b"1"}


def test_a_callback_that_raises_changes_nothing(store):
    store.put("a", "1", time=MOMENT)
    store.put("b", "2")
    pytest.raises(ZeroDivisionError, store.modify, "a", lambda _: 1 / 0)
    pytest.raises(ZeroDivisionError, store.retain, lambda *_: 1 / 0)
    assert len(store) == 2 and store.entry("a").time == MOMENT
    assert store.retain(lambda key, metadata, time: time > MOMENT) == 1
    assert store.modify("b", lambda old: old + b"!") == b"2!" == store["b"]


def test_long_values_are_files(store):
    value = random.Random(0).randbytes(5 << 20)
    assert store.put_from("long", io.BytesIO(value)) == len(value)
    with store.entry("long").open() as file:
        file.seek(-10, io.SEEK_END)
        assert file.read() == value[-10:]
        file.seek(0)
        assert file.read() == value

    class Failing:
        def read(self, _):
            raise ZeroDivisionError

    pytest.raises(ZeroDivisionError, store.put_from, "other", Failing())
    assert "other" not in store
    Failing.read = lambda *_: store.close()
    pytest.raises(gzstore.Error, store.put_from, "other", Failing())


def test_flags_and_errors(store):
    store["a"] = "1"
    pytest.raises(gzstore.LockedError, gzstore.open, "store")
    pytest.raises(gzstore.ReadOnlyError, gzstore.open("store", "r").put, "a", "2")
    pytest.raises(gzstore.ArgumentError, store.put, "k" * 20_000, "")
    pytest.raises(gzstore.ArgumentError, gzstore.open, "other", codec="rot13")
    pytest.raises(TypeError, gzstore.open, "other", colour="red")
    for flag in "rw":
        pytest.raises(gzstore.DiskError, gzstore.open, "other", flag)
    assert not Path("other").exists()
    store.close()
    for call in [store.snapshot, store.dataset, lambda: list(store), lambda: store["a"]]:
        pytest.raises(gzstore.ClosedError, call)
    assert [len(gzstore.open("store", flag)) for flag in "wn"] == [1, 0]


def test_damage_is_raised_found_and_mended(store):
    store["a"] = value = random.Random(0).randbytes(5000)
    store.close()
    gzstore.open("store", "r").backup("backup")
    (segment,) = Path("store/segments").iterdir()
    damaged = bytearray(segment.read_bytes())
    damaged[2500] ^= 1
    segment.write_bytes(damaged)
    pytest.raises(gzstore.CorruptError, gzstore.open("store", "r").get, "a")
    assert gzstore.verify("store")["damage"][0]["keys"] == [b"a"]
    assert gzstore.repair("store", backup="backup")["lost"] == []
    assert gzstore.open("store", "r")["a"] == value


def test_ingest_warns_of_what_it_rejects(store):
    Path("rows.json").write_text('[{"id": 1}, {"di": 2}]')
    with pytest.warns(UserWarning, match="no field"):
        summary = store.ingest("rows.json", key_field="id", prefix="p/", minify=True)
    assert (summary["stored"], summary["rejected"], store) == (1, 1, {b"p/1": b'{"id":1}'})


@pytest.mark.parametrize("format", ["dump", "warc", "files"])
def test_an_export_comes_back(store, format):
    store.put("old", "1", time=MOMENT)
    store.put("new", b"\xff")
    assert store.export("out", format, since=MOMENT + timedelta(1))["stored"] == 1
    with gzstore.open("back") as back:
        back.ingest("out", format=None if format == "files" else format)
        assert back == {b"new": b"\xff"}
        assert back.merge(store)["stored"] == 1


def test_the_command_comes_with_the_package(store):
    store["a"] = "no newline"
    command = [Path(sys.executable).with_name("gzstore")]
    assert subprocess.check_output([*command, "get", "store", "a"]) == b"no newline"
    assert json.loads(subprocess.check_output([*command, "stats", "store", "--json"]))["keys"] == 1
    assert subprocess.run([*command, "get", "store", "absent"]).returncode == 1


def test_in_views_a_str_is_its_bytes(store):
    store.update(a="1", b="2")
    assert store.keys() - {"a"} == {b"b"} and store.keys() == {"a", "b"}
    assert {"a", "c"} - store.keys() == {"c"} and store.keys() | {"a"} == {b"a", b"b"}
    assert ("a", "1") in store.items() and "2" in store.values()


def test_buffers_of_addresses_or_of_one_number_are_refused(store):
    pytest.raises(TypeError, store.put, "key", (ctypes.py_object * 1)("<html>"))
    pytest.raises(TypeError, store.put, ctypes.c_int(5), "value")


def test_a_url_is_not_taken_for_a_folder(store):
    pytest.raises(gzstore.Error, store.backup, "kind://bucket").match("not a URL")
    pytest.raises(gzstore.ArgumentError, gzstore.open, Path("kind://bucket"))
    assert not Path("kind:").exists()


def test_a_store_that_is_made_new_shows_no_old_row():
    for flag in "cn":
        with gzstore.open("store", flag) as store:
            store[flag] = flag
    segments = sorted(Path("store/segments").iterdir())
    assert gzip.decompress(b"".join(file.read_bytes() for file in segments)) == b"n\n"


def test_another_store_can_be_closed_inside_put_from(store):
    class File:
        def read(self, _):
            gzstore.open("other").close()
            return b""

    assert store.put_from("key", File()) == 0
