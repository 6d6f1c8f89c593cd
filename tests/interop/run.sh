#!/usr/bin/env bash
# Checks gzstore against real Hadoop codecs, Spark, MinIO, DuckDB, warcio and the command-line tools.
# Needs Java 17, Python 3.10 or later, curl, wget, gzip, bzip2, zstd, lzop, lz4, and minio or micromamba.
set -euo pipefail
cd "$(dirname "$0")/../.."
cache="${XDG_CACHE_HOME:-$HOME/.cache}" target="${CARGO_TARGET_DIR:-$PWD/target}"
export PATH="$cache/gzstore-interop/bin:$PATH:$cache/gzstore-minio/bin"
command -v minio >/dev/null || micromamba create -y -q -p "$cache/gzstore-minio" -c conda-forge minio-server
[ -x "$cache/gzstore-interop/bin/pip" ] || python3 -m venv "$cache/gzstore-interop"
pip install --quiet --disable-pip-version-check maturin==1.17.3 pytest==9.2.0 pyspark==4.3.0 pyarrow==27.0.0 \
  s3fs==2026.9.0 duckdb==2.0.1 warcio brotli

cargo build --quiet --profile test --all-features --bins --examples
rm -rf "$target/interop-wheel"
CARGO_TARGET_DIR="$target/python" maturin build --quiet -m python/Cargo.toml --out "$target/interop-wheel"
pip install --quiet --disable-pip-version-check --force-reinstall --no-deps "$target"/interop-wheel/*.whl
export GZSTORE_BUILD="$target/debug" SPARK_LOCAL_IP=127.0.0.1 AWS_EC2_METADATA_DISABLED=true
PYTHONDONTWRITEBYTECODE=1 exec pytest -q -p no:cacheprovider tests/interop "$@"
