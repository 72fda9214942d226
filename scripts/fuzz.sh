#!/usr/bin/env bash
# Fuzzes each parser with libFuzzer, on one core, and fails if any input violates one of its
# invariants.
#
#   scripts/fuzz.sh [SECONDS_PER_TARGET [TARGET...]]     default: 60 seconds for every target
#
# Needs Linux, stable Rust and a C++ compiler; cargo fetches libFuzzer. Corpora, logs and failing
# inputs stay in $CARGO_TARGET_DIR/fuzz (default: target/fuzz), and the next run reuses the
# corpora.
set -euo pipefail
cd "$(dirname "$0")/.."

# Each target, and the source path from which its dictionary is extracted.
declare -A sources=(
  [chat]=adapters/src/codec
  [responses]=adapters/src/codec
  [messages]=adapters/src/codec
  [gateway]=adapters/src/runtime/external/gateway
  [markers]=actors/src/rules/outcome
  [jinja]=actors/src/rules/template
  [agent]=adapters/src/agents
  [workflow]=adapters/src/workflow
  [config]=adapters/src/config
  [records]=actors/src/domain
)
seconds=${1:-60}
targets=("${@:2}")
[ ${#targets[@]} -gt 0 ] || targets=("${!sources[@]}")
# libFuzzer treats 0 seconds as no time limit.
if ! [[ $seconds =~ ^[1-9][0-9]*$ ]]; then
  echo "fuzz: SECONDS_PER_TARGET must be a positive integer, got $seconds" >&2
  echo "usage: $0 [SECONDS_PER_TARGET [TARGET...]]" >&2
  exit 2
fi
for target in "${targets[@]}"; do
  [ -n "${sources[$target]:-}" ] || { echo "fuzz: unknown target $target; expected one of: ${!sources[*]}" >&2 && exit 2; }
done

output_directory=$(realpath -m "${CARGO_TARGET_DIR:-target}/fuzz")
host=$(rustc --print host-tuple)
coverage=(level=4 inline-8bit-counters pc-table trace-compares)
# With an explicit --target, RUSTFLAGS does not apply to build scripts.
RUSTFLAGS="-Cpasses=sancov-module ${coverage[*]/#/-Cllvm-args=-sanitizer-coverage-}" \
  "${CARGO:-cargo}" build -p depute-tests --example depute-fuzz --features fuzz --profile fuzz \
  --target "$host" --target-dir "$output_directory"
fuzzer=$output_directory/$host/fuzz/examples/depute-fuzz

# The stack size of a Tokio thread.
ulimit -s 2048
TMPDIR=$(mktemp -d)
export TMPDIR
trap 'rm -rf "$TMPDIR"' EXIT

status=0
for target in "${targets[@]}"; do
  run_directory=$output_directory/runs/$target
  mkdir -p "$run_directory/corpus"
  cp "tests/fuzz/seeds/$target"/* "$run_directory/corpus"
  case $target in
    gateway)
      for request in tests/fuzz/seeds/gateway/*; do
        for api_format in chat responses messages; do
          cat "$request" "tests/fuzz/seeds/$api_format/stream" >"$run_directory/corpus/${request##*/}-$api_format"
        done
      done
      ;;
    config) cp examples/config.toml "$run_directory/corpus" ;;
    workflow) cp examples/*.yaml "$run_directory/corpus" ;;
  esac
  # Without a sanitizer, libFuzzer cannot trace string comparisons, so it needs a dictionary.
  LC_ALL=C grep -rhoE '"[[:alnum:]_.:$-]{2,40}"|[a-z_]{2,40}: ' "${sources[$target]}" |
    sed -E 's/^([a-z_]+): $/"\1"/' | sort -u >"$run_directory/dictionary"
  if FUZZ_TARGET=$target "$fuzzer" "$run_directory/corpus" -dict="$run_directory/dictionary" -artifact_prefix="$run_directory/" \
    -max_total_time="$seconds" -max_len=4096 -timeout=20 -rss_limit_mb=2048 >"$run_directory/log" 2>&1; then
    echo "$target: $(grep '^Done' "$run_directory/log")"
  else
    status=1
    echo "$target: FAILED. See $run_directory/log, and reproduce the failure with:"
    echo "  FUZZ_TARGET=$target $fuzzer $(sed -n 's/.*Test unit written to //p' "$run_directory/log")"
  fi
done
exit "$status"
