#!/usr/bin/env bash
# Builds the wheel, installs it in a fresh environment, and runs ruff, mypy and pytest.
set -euo pipefail
cd "$(dirname "$0")/.."
export CARGO_TARGET_DIR="${CARGO_TARGET_DIR:-$PWD/../target}/python"
scratch="$(mktemp -d)"
trap 'rm -rf "$scratch"' EXIT
python3 -m venv "$scratch"
source "$scratch/bin/activate"
pip install --quiet --disable-pip-version-check maturin==1.17.3 ruff==0.17.8 mypy==2.5.0 pytest==9.2.0 \
  duckdb==2.0.1 polars==2.2.0 scrapy==2.20.0 pytz pyspark==4.3.0
cargo fmt --check
cargo clippy --quiet -- -D warnings
maturin build --quiet --out "$scratch/wheels"
pip install --quiet --disable-pip-version-check "$scratch"/wheels/*.whl
ruff check --no-cache --config pyproject.toml . ../benches/{cluster,dumps,features,from_python}.py \
  ../tests/interop/{conftest,local_s3,test_buckets,test_spark,test_warc}.py
mypy --cache-dir "$scratch/cache" gzstore
pytest -q -p no:cacheprovider tests
