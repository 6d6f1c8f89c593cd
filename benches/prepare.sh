#!/usr/bin/env bash
# Downloads the two benchmark corpora into target/corpora. Needs Debian 12's package lists.
set -euo pipefail
corpora="$(cd "$(dirname "$0")/.." && pwd)/target/corpora"
mkdir -p "$corpora"
cd "$corpora"

if [ ! -d pages ]; then
  rm -rf unpacked && mkdir unpacked
  for package in python3.11-doc postgresql-doc-15 linux-doc-6.1 openjdk-17-doc debian-handbook; do
    apt-get download "$package"
    dpkg-deb --extract "$package"_*.deb "unpacked/$package"
    rm "$package"_*.deb
  done
  find unpacked ! -type d \( ! -name '*.html' -o -type l \) -delete
  find unpacked -type d -empty -delete
  mv unpacked pages
fi
[ -s packages.txt ] || apt-cache dumpavail > packages.txt
