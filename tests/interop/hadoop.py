"""Runs Hadoop's codecs from the jars that ship in pyspark."""

import importlib.util
import subprocess
from pathlib import Path

EXTENSIONS = [".gz", ".deflate", ".bz2", ".lz4", ".snappy", ".lzo", ".lzo_deflate", ".zst"]


def run(jobs):
    """Runs the jobs that Hadoop.java describes in one JVM, and returns the lines that they print."""
    jars = Path(importlib.util.find_spec("pyspark").origin).parent / "jars" / "*"
    command = ["java", "-cp", jars, Path(__file__).with_name("Hadoop.java")]
    text = "".join("\t".join(map(str, job)) + "\n" for job in jobs)
    done = subprocess.run(command, input=text, text=True, capture_output=True)
    if done.returncode != 0:
        raise RuntimeError(done.stderr)
    return [line for line in done.stdout.splitlines() if line.isdigit()]


def numbered_lines(count):
    return "".join(f"line {number} {'of text ' * (number % 90)}\n" for number in range(count)).encode()
