#!/usr/bin/env bash
# run.sh [SECONDS [TARGET...]] fuzzes each parser. Needs `cargo install --locked cargo-fuzz`.
set -euo pipefail
cd "$(dirname "$0")"
seconds="${1:-300}"
targets=("${@:2}")
[ ${#targets[@]} -gt 0 ] || targets=(block journal index manifest hadoop lzop bzip2_split)
mkdir -p corpus/{hadoop,lzop,bzip2_split}
cp ../fixtures/codecs/*.{lz4,snappy,lzo_deflate} corpus/hadoop
cp ../fixtures/codecs/*.lzo corpus/lzop
cp ../fixtures/codecs/*.bz2 corpus/bzip2_split
# This makes the store's checksums pass, so that the fuzzers reach the code behind them.
export RUSTFLAGS="--cfg gzstore_fuzzing"
for target in "${targets[@]}"; do
  # The only unsafe code maps files, which a simulated disk does not, so no sanitizer is needed.
  cargo fuzz run --fuzz-dir . --sanitizer none --debug-assertions "$target" -- \
    -max_total_time="$seconds" -max_len=2048 -timeout=5 -rss_limit_mb=512 -print_final_stats=1
done
