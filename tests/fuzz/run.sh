#!/usr/bin/env bash
# run.sh [SECONDS [TARGET...]] fuzzes each parser. Needs `cargo install --locked cargo-fuzz`.
set -euo pipefail
cd "$(dirname "$0")"
seconds="${1:-300}"
targets=("${@:2}")
[ ${#targets[@]} -gt 0 ] || targets=(block journal index manifest hadoop lzop bzip2_split json warc)
mkdir -p corpus/{hadoop,lzop,bzip2_split,json,warc}
cp ../fixtures/codecs/*.{lz4,snappy,lzo_deflate} corpus/hadoop
cp ../fixtures/codecs/*.lzo corpus/lzop
cp ../fixtures/codecs/*.bz2 corpus/bzip2_split
printf '{"id":1,"a":[{"id":"\\""}]}\n[\n  {\n    "id": 2\n  },{"id":3.0}\n]\n' >corpus/json/plain
for headers in 'Transfer-Encoding: chunked' Content-Encoding:\ {gzip,deflate,br,zstd}; do
  printf 'HTTP/1.1 200 OK\r\n%s\r\n\r\n1\r\na\r\n0\r\n\r\n' "$headers" >corpus/http
  for type in response revisit; do
    printf 'WARC/1.1\r\nWARC-Type: %s\r\nWARC-Target-URI: <a>\r\nWARC-Date: 2026-01-05T14:30:00Z\r\n' "$type"
    printf 'Content-Length: %s\r\n\r\n%s\n\r\n\r\n' "$(wc -c <corpus/http)" "$(cat corpus/http)"
  done >"corpus/warc/${headers##* }"
done
rm corpus/http
for plain in corpus/json/plain corpus/warc/chunked; do
  for tool in gzip zstd lz4; do "$tool" <"$plain" >"$plain.$tool"; done
  tar -b 1 -cf "$plain.tar" "$plain"
done
# This makes the store's checksums pass, so that the fuzzers reach the code behind them.
export RUSTFLAGS="--cfg gzstore_fuzzing"
for target in "${targets[@]}"; do
  # These take edits of a store, not its bytes, so the compared values would only halve their speed.
  case "$target" in block | journal | index | manifest) flags=(--no-trace-compares) ;; *) flags=() ;; esac
  # The only unsafe code maps files, which a simulated disk does not, so no sanitizer is needed.
  cargo fuzz run --fuzz-dir . --sanitizer none --debug-assertions "${flags[@]}" "$target" -- \
    -max_total_time="$seconds" -max_len=2048 -timeout=5 -rss_limit_mb=512 -print_final_stats=1
done
