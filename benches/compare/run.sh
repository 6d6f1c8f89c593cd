#!/usr/bin/env bash
# Runs gzstore beside its peers.
#   run.sh everyday [--rounds N] [--rows TEXT,...] [--corpus pages|records|shuffled|small|FOLDER,...]
#   run.sh compare [the same] [--chart FILE]
#   run.sh scale [KEYS...]
# RocksDB 11.8.1 comes from conda-forge through micromamba, unless ROCKSDB_LIB_DIR names a build.
set -euo pipefail
root="$(cd "$(dirname "$0")/../.." && pwd)"
[ "${1:-}" = scale ] || "$root/benches/prepare.sh"
if [ -z "${ROCKSDB_LIB_DIR:-}" ]; then
  export ROCKSDB_LIB_DIR="$root/target/rocksdb/lib"
  [ -d "$ROCKSDB_LIB_DIR" ] || micromamba create -y -q -p "$root/target/rocksdb" -c conda-forge rocksdb=11.8.1
fi
cargo build --release --quiet --manifest-path "$root/benches/compare/Cargo.toml"
LD_LIBRARY_PATH="$ROCKSDB_LIB_DIR" exec "$root/benches/compare/target/release/${1:?everyday, compare or scale}" "${@:2}"
