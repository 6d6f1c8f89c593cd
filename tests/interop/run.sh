#!/usr/bin/env bash
# Checks gzstore against real Hadoop codecs, Spark, DuckDB, warcio and the command-line tools.
# Needs Java 17, Python 3.10 or later, curl, wget, gzip, bzip2, zstd, lzop and lz4.
set -euo pipefail
cd "$(dirname "$0")/../.."
cargo build --quiet --profile test --all-features --bins --examples
venv="${XDG_CACHE_HOME:-$HOME/.cache}/gzstore-interop"
[ -x "$venv/bin/pip" ] || python3 -m venv "$venv"
"$venv/bin/pip" install --quiet --disable-pip-version-check pyspark==4.3.0 duckdb==2.0.1 warcio brotli
export GZSTORE_BUILD="${CARGO_TARGET_DIR:-$PWD/target}/debug" SPARK_LOCAL_IP=127.0.0.1
exec "$venv/bin/python" -W ignore::ResourceWarning tests/interop/check.py "$@"
