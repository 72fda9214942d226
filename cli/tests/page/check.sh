#!/bin/sh
# Lints and type-checks the page, then tests it in Chromium. Requires Node.js 26.
# Usage: check.sh DEPUTE_BINARY_PATH
set -eu
DEPUTE_BINARY=$(realpath "${1:?pass the path of the depute binary}")
export DEPUTE_BINARY
cd "$(dirname "$0")"
npm ci --no-audit --no-fund
npm run lint
npm test
