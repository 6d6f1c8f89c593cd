#!/usr/bin/env bash
# Times the command beside pigz, zstd and zcat: command.sh FILE.jsonl KEY_FIELD
# Prints the seconds of three interleaved rounds. Only gzstore syncs what it writes.
set -euo pipefail
root="$(cd "$(dirname "$0")/.." && pwd)"
input="$(realpath "${1:?a file of JSON Lines}")"
cargo build --release --quiet --features cli --manifest-path "$root/Cargo.toml"
export PATH="$root/target/release:$PATH" input
cd "$(mktemp -d -p "$root/target")"
trap 'rm -rf "$PWD"' EXIT
gzstore ingest store "$input" --key-field "${2:?the field that has the key}" >/dev/null
for _ in 1 2 3; do
  for command in 'gzstore compress "$input" out.gz' 'pigz -4 <"$input" >out' \
    'gzstore compress "$input" out.zst' 'zstd -T0 <"$input" >out' \
    'gzstore export store out --format json' 'zcat store/segments/*.gz >out'; do
    rm -rf out out.*
    sync
    TIMEFORMAT="$command: %R"
    time bash -c "$command" >/dev/null 2>&1
  done
done 2>&1 | sort
