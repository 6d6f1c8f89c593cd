"""Checks the gzstore binary against Hadoop, the command-line tools, Spark, DuckDB and curl."""

import json
import os
import random
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

import duckdb
import hadoop
import pytest

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ["GZSTORE_BUILD"])


def gzstore(*arguments, input=None):
    return subprocess.run([BUILD / "gzstore", *arguments], input=input, check=True, capture_output=True).stdout


class Interop(unittest.TestCase):
    def setUp(self):
        scratch = tempfile.TemporaryDirectory()
        self.addCleanup(scratch.cleanup)
        self.folder = Path(scratch.name)

    def plain_files(self):
        # Noise is the worst case for the size of a compressed chunk, which must fit Hadoop's buffer.
        contents = {"empty": b"", "byte": b"x", "text": hadoop.numbered_lines(3000), "noise": random.Random(1).randbytes(700_000)}
        for name, plain in contents.items():
            (self.folder / name).write_bytes(plain)
        return [self.folder / name for name in contents]

    def test_hadoop_reads_our_files_and_we_read_its(self):
        jobs, cases = [], [(path, extension) for path in self.plain_files() for extension in hadoop.EXTENSIONS]
        for path, extension in cases:
            gzstore("compress", path, f"{path}-ours{extension}")
            jobs.append(("decompress", f"{path}-ours{extension}", f"{path}{extension}.back"))
            jobs += [("compress", path, f"{path}-{size}{extension}", size) for size in [4096, 1 << 20]]
        hadoop.run(jobs)
        for path, extension in cases:
            with self.subTest(path.name + extension):
                self.assertTrue(Path(f"{path}{extension}.back").read_bytes() == path.read_bytes())
                for size in [4096, 1 << 20]:
                    self.assertTrue(gzstore("decompress", f"{path}-{size}{extension}", "-") == path.read_bytes())

    def test_hadoop_reads_our_joined_files_to_the_end(self):
        # Hadoop reads only the first of joined lzop files, whoever wrote them.
        paths, extensions = self.plain_files(), [extension for extension in hadoop.EXTENSIONS if extension != ".lzo"]
        for extension in extensions:
            for path in paths:
                gzstore("compress", path, f"{path}{extension}")
            (self.folder / f"joined{extension}").write_bytes(b"".join(Path(f"{path}{extension}").read_bytes() for path in paths))
        hadoop.run(("decompress", self.folder / f"joined{end}", self.folder / f"{end}.back") for end in extensions)
        for extension in extensions:
            self.assertTrue((self.folder / f"{extension}.back").read_bytes() == b"".join(map(Path.read_bytes, paths)), extension)

    def test_the_tools_agree(self):
        for path in self.plain_files():
            for tool in ["gzip", "bzip2", "zstd", "lzop", "lz4"]:
                theirs = subprocess.check_output([tool, "-c"], input=path.read_bytes())
                self.assertTrue(gzstore("decompress", "-", "-", "--codec", tool, input=theirs * 2) == path.read_bytes() * 2, tool)
                if tool != "lz4":
                    ours = gzstore("compress", path, "-", "--codec", tool)
                    self.assertTrue(subprocess.check_output([tool, "-dc"], input=ours) == path.read_bytes(), tool)

    def recrawled_store(self, codec):
        """A store with overwrites and deletes, and its live rows."""
        store, live = self.folder / codec, {}
        for round in range(3):
            rows = [{"id": id, "round": round, "text": "é " * (id % 7) ** 5} for id in range(round * 700, round * 700 + 1500)]
            lines = "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows)
            gzstore("ingest", store, "-", "--key-field", "id", "--codec", codec, "--level", str(round + 1), input=lines.encode())
            live |= {row["id"]: (row["id"], row["round"], row["text"]) for row in rows}
        gzstore("delete", store, *(str(live.pop(id)[0]) for id in range(0, 2900, 9)))
        return store, sorted(live.values())

    @pytest.fixture(autouse=True)
    def with_spark(self, request):
        self.spark = lambda: request.getfixturevalue("spark")

    def test_spark_and_duckdb_pass_over_a_dumps_list_and_get_no_row_of_a_killed_export(self):
        spark, (store, live) = self.spark(), self.recrawled_store("gzip")
        count = lambda glob: duckdb.execute("SELECT count(*) FROM read_json(?, format = 'newline_delimited')", [glob]).fetchone()[0]
        dump, killed = self.folder / "dump", self.folder / "killed"
        gzstore("export", store, dump, "--format", "dump", "--records-per-file", "1000")
        self.assertEqual(spark.read.json(str(dump)).count(), len(live))
        self.assertEqual(count(f"{dump}/*.jsonl*"), len(live))

        # The limit on a file's length kills the export at this value, after many whole files.
        gzstore("put", store, "last", input=b"1" * (4 << 20))
        export = [BUILD / "gzstore", "export", store, killed, "--format", "json", "--records-per-file", "50"]
        self.assertLess(subprocess.run(["sh", "-c", 'ulimit -c 0; ulimit -f 2000; exec "$@"', "sh", *export]).returncode, 0)
        self.assertEqual(spark.read.schema("id long").json(str(killed)).count(), 0)
        for glob in ["*", "**", "*.jsonl*", "**/*.jsonl"]:
            with self.subTest(glob), self.assertRaises(duckdb.Error):
                count(f"{killed}/{glob}")

    def test_spark_and_duckdb_return_exactly_the_live_rows(self):
        spark = self.spark()
        for codec in ["gzip", "zstd"]:
            store, live = self.recrawled_store(codec)
            export = self.folder / f"{codec}-export"
            gzstore("export", store, export, "--format", "json", "--codec", codec, "--records-per-file", "1000")
            self.assertTrue(json.loads(gzstore("compact", store, "--json"))["live_only"])
            for folder in [export, store / "segments"]:
                with self.subTest(f"{codec} {folder.name}"):
                    rows = spark.read.json(str(folder)).select("id", "round", "text").collect()
                    self.assertTrue(sorted(map(tuple, rows)) == live)
                    query = "SELECT id, round, text FROM read_json(?, format = 'newline_delimited') ORDER BY id"
                    self.assertTrue(duckdb.execute(query, [f"{folder}/*"]).fetchall() == live)

    def test_what_json_readers_get_wrong_is_named_and_the_manuals_queries_read_it(self):
        values = {
            "array": "[{},{}]", "surrogate": r'{"a":"\ud800"}', "repeat": '{"a":1,"a":2}', "deep": '{"a":' + "[" * 200 + "]" * 200 + "}",
            "long": json.dumps({"a": "x" * 34_000_000}, separators=",:"), "sound": r'{"a":"\ud83d\ude00"}',
        }
        for key, value in values.items():
            gzstore("put", self.folder / "documents", key, input=value.encode())
        for format, named in [("json", values.keys() - {"sound"}), ("rows", {"long"})]:
            export = [BUILD / "gzstore", "export", "documents", format, "--format", format, "--codec", "gzip"]
            errors = subprocess.run(export, cwd=self.folder, check=True, capture_output=True, text=True).stderr
            self.assertEqual({key for key in values if f'key "{key}"' in errors}, named)
        page = (ROOT / "docs/command-line.md").read_text()
        code = page.split("```python\n")[-1].split("```")[0].replace('"out', f'"{self.folder}/json').replace("'rows/", f"'{self.folder}/rows/")
        exec(code, names := {"spark": self.spark(), "duckdb": duckdb})
        self.assertTrue(sorted(row.value for row in names["lines"].collect()) == sorted(values.values()))
        self.assertTrue(dict(names["rows"].fetchall()) == values)

    def test_zstd_reads_segments_with_their_dictionary(self):
        store = ROOT / "tests/fixtures/format-2/dictionary"
        plain = b""
        for segment in sorted((store / "segments").iterdir()):
            (self.folder / "dictionary").write_bytes(gzstore("dictionary", store, segment))
            plain += subprocess.check_output(["zstd", "-dc", "-D", self.folder / "dictionary", segment])
        self.assertIn(gzstore("get", store, "https://example.com/89") + b"\n", plain)

    def test_the_python_reader_needs_only_the_format_page(self):
        frozen = [ROOT / f"tests/fixtures/format-{n}" / name for n in [1, 2] for name in ["gzip", "deflate", "bzip2", "parts", "killed"]]
        for store in [*frozen, self.recrawled_store("gzip")[0]]:
            reader = [sys.executable, ROOT / "examples/read_store.py", store]
            self.assertEqual(subprocess.check_output(reader), gzstore("list", store))
            for key in gzstore("list", store).decode().splitlines()[::-20][:6]:
                self.assertTrue(subprocess.check_output([*reader, key]) == gzstore("get", store, key), key)

    def test_curl_takes_the_stored_gzip_from_the_example_server(self):
        store, page = self.folder / "store", hadoop.numbered_lines(300)
        gzstore("put", store, "docs/a page.html", input=page)
        with subprocess.Popen([BUILD / "examples/page_server", store, "0"], stdout=subprocess.PIPE, text=True) as server:
            try:
                url = server.stdout.readline().split()[-1] + "docs/a%20page.html"
                curl = lambda *options: subprocess.check_output(["curl", "-sS", "--noproxy", "*", *options])
                self.assertTrue(curl("--compressed", url) == page == curl(url))
                sent = curl("-H", "Accept-Encoding: gzip", url)
                self.assertIn(sent[10:], next((store / "segments").iterdir()).read_bytes())
                self.assertEqual(curl("-w", "%{http_code}", url + "x"), b"404")
            finally:
                server.terminate()
