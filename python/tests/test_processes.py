import multiprocessing
import os
import pickle
import shutil
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import gzstore

ITEMS = [(b"%04d" % number, b"%d" % number * 50) for number in range(300)]


def in_child(method, function, *arguments):
    child = multiprocessing.get_context(method).Process(target=function, args=arguments)
    child.start()
    child.join(30)
    child.kill()
    assert child.exitcode == 0


def has_the_items(sequence_or_mapping):
    if isinstance(sequence_or_mapping, gzstore.Dataset):
        assert sequence_or_mapping.__getitems__(range(len(sequence_or_mapping))) == ITEMS
    else:
        assert list(sequence_or_mapping.items()) == ITEMS


def test_a_dataset_is_a_sequence(store):
    store.update([*ITEMS, ("other", "")])
    dataset = store.dataset("0")
    assert [dataset[at] for at in range(-300, 300)] == ITEMS * 2 == list(dataset) * 2
    assert dataset[250::7] == ITEMS[250::7]
    for position in [300, -301]:
        pytest.raises(IndexError, dataset.__getitem__, position)
    assert len(store.dataset("none")) == 0


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_workers_see_the_moment_of_a_dataset_whatever_is_written_since(method):
    with gzstore.open("store", auto_compact=False) as store:
        store.update(ITEMS[::2])
        store.flush()
        store.update(ITEMS[1::2])
        in_child(method, has_the_items, gzstore.open("store", "r"))
        dataset = store.dataset()
        for round in range(12):
            store.update({key: b"%d" % round for key, _ in [*ITEMS, (b"", b"")]})
            store.flush()
        in_child(method, has_the_items, dataset)


def test_a_pickle_is_small_and_says_when_its_moment_is_gone(store):
    store.update(ITEMS)
    store.flush()
    saved = pickle.dumps(store.dataset())
    assert len(saved) < 1000
    del store["0000"]
    store.compact()
    pytest.raises(gzstore.StaleError, len, pickle.loads(saved))
    pytest.raises(TypeError, pickle.dumps, store)


def test_a_pickle_is_stale_once_another_store_has_the_folder():
    with gzstore.open("store") as store:
        store["a"] = "1"
    saved = pickle.dumps(gzstore.open("store", "r").snapshot())
    shutil.rmtree("store")
    pytest.raises(gzstore.DiskError, list, pickle.loads(saved))
    with gzstore.open("store") as store:
        store["b"] = "2"
    pytest.raises(gzstore.StaleError, list, pickle.loads(saved))


def test_a_forked_child_does_not_keep_the_lock_of_a_killed_writer():
    script = """
import os, sys, gzstore
store = gzstore.open("store")
if os.fork() == 0:
    print(flush=True)
    sys.stdin.read()
os._exit(0)
"""
    with subprocess.Popen([sys.executable, "-c", script], stdin=-1, stdout=-1) as parent:
        assert parent.stdout.readline() and parent.wait() == 0
        gzstore.open("store").close()


@pytest.mark.parametrize(
    "call",
    ["put_from('a', Slow())", "modify('a', Slow().read)", "retain(Slow().read)"],
)
def test_python_exits_quietly_while_a_daemon_thread_is_in_a_callback(call):
    script = f"""
import threading, time, gzstore
store = gzstore.open("store")
store["a"] = "1"
class Slow:
    def read(self, *_):
        time.sleep(0.001)
        return b"x"
def work():
    while True:
        store.{call}
threading.Thread(target=work, daemon=True).start()
time.sleep(0.1)
"""
    ended = subprocess.run([sys.executable, "-c", script], capture_output=True, timeout=60)
    assert (ended.returncode, ended.stderr) == (0, b"")


def test_a_fork_beside_reading_threads_gets_a_store_that_works(store):
    store.update(ITEMS)
    store.flush()
    reader, done = gzstore.open("store", "r"), threading.Event()

    def read():
        while not done.is_set():
            reader.refresh()
            reader.get("0001")

    def check():
        reader.refresh()
        has_the_items(reader)

    with ThreadPoolExecutor() as pool:
        threads = [pool.submit(read) for _ in range(2)]
        try:
            for _ in range(30):
                in_child("fork", check)
        finally:
            done.set()
    assert not any(thread.exception() for thread in threads)


def test_a_writer_raises_in_a_forked_child_and_its_exit_harms_nothing():
    script = """
import os, sys, gzstore
with gzstore.open("store") as store:
    store["before"] = "1"
    if os.fork() == 0:
        try:
            store["child"] = "1"
        except gzstore.ReadOnlyError:
            sys.exit(7)
    assert os.waitstatus_to_exitcode(os.wait()[1]) == 7
    store["after"] = "1"
"""
    subprocess.run([sys.executable, "-c", script], check=True)
    assert list(gzstore.open("store", "r")) == [b"after", b"before"]
    assert gzstore.verify("store")["damage"] == []


@pytest.mark.parametrize("end", ["pass", "os._exit(0)"])
def test_a_store_that_is_never_closed_loses_nothing(end):
    script = f"import os, gzstore; store = gzstore.open('store'); store['a'] = '1'; {end}"
    subprocess.run([sys.executable, "-c", script], check=True)
    assert gzstore.open("store") == {b"a": b"1"}


def test_threads_lose_no_update(store):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: store.modify("n", lambda old: str(int(old or 0) + 1)), range(1000)))
        assert sum(pool.map(lambda at: store.put_if_absent(str(at % 50), ""), range(1000))) == 50
    assert store["n"] == b"1000"


def test_a_long_call_lets_other_threads_run_and_ctrl_c_stops_it(store):
    os.mkfifo("endless")

    def feed():
        with pytest.raises(BrokenPipeError), open("endless", "w") as pipe:
            while not store:
                print('{"id": 1}', file=pipe, flush=True)
            os.kill(os.getpid(), signal.SIGINT)
            while True:
                print('{"id": 1}', file=pipe, flush=True)
                time.sleep(0.01)

    with ThreadPoolExecutor() as pool:
        feeding = pool.submit(feed)
        pytest.raises(KeyboardInterrupt, store.ingest, "endless", key_field="id")
        feeding.result()


def keys_of(part):
    return [entry.key for entry in part]


def test_workers_read_each_record_once_from_the_parts(store):
    store.update((b"%d" % number, os.urandom(100)) for number in range(3000))
    store.flush()
    store.delete_prefix("1")
    store["new"] = ""
    parts, keys = store.parts(size=50_000), list(store)
    store.clear()
    with multiprocessing.get_context("spawn").Pool(2) as pool:
        assert len(parts) > 3 and sorted(sum(pool.map(keys_of, parts), [])) == keys


def test_a_thread_can_write_for_an_exit_handler_from_before_the_import():
    script = """
import atexit, threading
go = threading.Event()
worker = threading.Thread(target=lambda: go.wait() and store.modify("a", lambda _: "1"), daemon=True)
atexit.register(lambda: go.set() or worker.join())
import gzstore
store = gzstore.open("store")
worker.start()
"""
    subprocess.run([sys.executable, "-c", script], check=True, timeout=60)
    assert gzstore.open("store") == {b"a": b"1"}
