#!/usr/bin/env bash
# Runs a three-task chain on a real model over each API format, and one task on Claude Code and on
# Codex. Also checks that a wrong model name is detected, and that the follow-up question and
# a failing check reach the model.
#
# Needs micromamba, python3, curl and jq. The first run installs llama.cpp and fetches
# SmolLM2-135M-Instruct.
#   DEPUTE          the binary to test (default: built with cargo)
#   DEPUTE_PROGRAMS the directory whose node_modules contains Claude Code and Codex (required)
#   REAL_MODEL_DIR  the model cache directory (default: target/real-model)
#   LLAMA_DIR       the llama.cpp installation directory (default: $REAL_MODEL_DIR/llama)
#   LLAMA_THREADS   the llama.cpp thread count (default: 2; under CPU load, 1 is much faster)
set -euo pipefail

root=$(cd "$(dirname "$0")/.." && pwd)
programs_directory=$(cd "${DEPUTE_PROGRAMS:?must be the directory whose node_modules contains Claude Code and Codex}" && pwd)/node_modules/.bin
cache_directory=${REAL_MODEL_DIR:-$root/target/real-model}
llama_directory=${LLAMA_DIR:-$cache_directory/llama}
model_path=$cache_directory/smol.gguf
scratch_directory=$(mktemp -d)
export DEPUTE_CONFIG=$scratch_directory/config.toml DEPUTE_HOME=$scratch_directory/home

exit_with_error() {
  echo "real-model: $*" >&2
  exit 1
}

release_resources() {
  [ ! -d "$DEPUTE_HOME" ] || "$DEPUTE" daemon stop >/dev/null || true
  [ -z "${server_pid:-}" ] || kill "$server_pid" || true
  rm -rf "$scratch_directory"
}
trap release_resources EXIT

mkdir -p "$cache_directory"
if [ ! -x "$llama_directory/bin/llama-server" ]; then
  micromamba create -y -q -p "$llama_directory" -c conda-forge 'llama.cpp=*=cpu*'
fi
if [ ! -f "$model_path" ]; then
  python3 -m venv "$cache_directory/python"
  "$cache_directory/python/bin/pip" install -q gguf numpy huggingface_hub
  # A very large inherited timeout overflows the poll call in the HTTP client.
  HF_HUB_ETAG_TIMEOUT=600 "$cache_directory/python/bin/hf" download HuggingFaceTB/SmolLM2-135M-Instruct \
    config.json tokenizer.json tokenizer_config.json model.safetensors --local-dir "$scratch_directory/weights"
  "$cache_directory/python/bin/python" "$root/scripts/to_gguf.py" "$scratch_directory/weights" "$model_path.part"
  mv "$model_path.part" "$model_path"
fi
if [ -z "${DEPUTE:-}" ]; then
  DEPUTE=$(cargo build --manifest-path "$root/Cargo.toml" --bin depute --message-format json-render-diagnostics |
    jq -r 'select(.executable).executable')
fi

port=$(python3 -c 'import socket; s = socket.socket(); s.bind(("127.0.0.1", 0)); print(s.getsockname()[1])')
origin=http://127.0.0.1:$port
"$llama_directory/bin/llama-server" -m "$model_path" --alias smol --host 127.0.0.1 --port "$port" \
  -c 8192 -np 1 -t "${LLAMA_THREADS:-2}" -n 200 --temp 0 >"$scratch_directory/server.log" 2>&1 &
server_pid=$!
curl -fs --noproxy '*' --retry 60 --retry-delay 1 --retry-all-errors -o /dev/null "$origin/health" ||
  exit_with_error "llama-server did not start: $(tail -n 20 "$scratch_directory/server.log")"

# The server accepts any model name, so a request for "other" reaches the route check.
for base in "chat $origin/v1" "responses $origin/v1" "messages $origin"; do
  read -r api_format url <<<"$base"
  printf '[providers.%s]\npreset = "llamacpp"\n%s_url = "%s"\nmodels = ["smol", "other"]\n' "$api_format" "$api_format" "$url"
done >"$DEPUTE_CONFIG"
printf '[runtimes.%s]\ncommand = "%s"\n' claude-code "$programs_directory/claude" codex "$programs_directory/codex" >>"$DEPUTE_CONFIG"

# Runs chain.yaml. Returns true if the exit code is `expected_code` and the JSON result satisfies the
# jq expression `condition`. Prints each run after `label`.
run_workflow() {
  local label=$1 expected_code=$2 condition=$3 code=0
  (cd "$scratch_directory" && env -i PATH="$PATH" HOME="$scratch_directory" DEPUTE_CONFIG="$DEPUTE_CONFIG" DEPUTE_HOME="$DEPUTE_HOME" \
    "$DEPUTE" run chain.yaml --allow shell --json >result.json 2>progress.log) || code=$?
  if [ "$code" != "$expected_code" ] || ! jq -e "$condition" "$scratch_directory/result.json" >/dev/null; then
    echo "real-model: $label exited with $code (expected $expected_code and a result that satisfies $condition):" >&2
    cat "$scratch_directory/progress.log" "$scratch_directory/result.json" >&2
    return 1
  fi
  jq -r --arg name "$label" '.runs[] | "\($name) \(.task_key): \(.status) \(.error.code // .summary | @json)"' \
    "$scratch_directory/result.json"
}

# Runs the chain on `runtime` and `route`, with the expectations of `run_workflow`.
check_chain() {
  local runtime=$1 route=$2 expected_code=$3 condition=$4
  cat >"$scratch_directory/chain.yaml" <<EOF
name: chain
defaults: { runtime: $runtime, model: $route, tools: [], require_outcome: false }
tasks:
  research:
    prompt: What is the capital of France? Answer in one short sentence.
EOF
  # With an external program's long system prompt, a model this small ignores the upstream result.
  [ "$runtime" != native ] || cat >>"$scratch_directory/chain.yaml" <<EOF
  copy:
    depends_on: [research]
    prompt: Which city is named below? Answer in one short sentence.
  implement:
    depends_on: [copy]
    prompt: Which city is named below? Answer in one short sentence.
EOF
  run_workflow "$runtime $route" "$expected_code" "$condition"
}

# Runs one question with the task keys `keys`. The marker's random secret changes the model's
# replies, so it has three tries.
check_outcome() {
  local label=$1 keys=$2 expected_code=$3 condition=$4
  cat >"$scratch_directory/chain.yaml" <<EOF
defaults: { model: chat/smol, tools: [], prompt: What is the capital of France? Answer in one short sentence. }
tasks: { capital: { $keys } }
EOF
  for _ in 1 2 3; do
    rm -f "$scratch_directory/checked"
    if run_workflow "$label" "$expected_code" ".runs[0] | $condition"; then
      return
    fi
  done
  exit_with_error "$label failed three times"
}

# This model writes no marker, so its outcome is its reply to the question.
check_outcome question '' 0 '.evidence == "statement" and .usage.requests == 2 and (.summary | contains("Paris"))'
check_outcome fixed-check "check: 'test -f checked || { touch checked; echo Name the capital of France again.; false; }'" 0 \
  '.evidence == "check" and .usage.requests == 2'
check_outcome failed-check "check: 'echo Name the capital of France again.; false', limits: { max_checks: 2 }" 1 \
  '.error.code == "CHECK_FAILED" and .usage.requests == 2'

for pair in native/{chat,responses,messages} claude-code/messages codex/{chat,responses,messages}; do
  runtime=${pair%/*} api_format=${pair#*/} task_count=1
  [ "$runtime" != native ] || task_count=3
  check_chain "$runtime" "$api_format/smol" 0 '(.runs | length == '$task_count') and all(.runs[];
    .status == "completed" and .provenance.effective.model == "smol" and .usage.output_tokens > 0
    and (.summary | contains("Paris")))'
  check_chain "$runtime" "$api_format/other" 1 \
    '[.runs[].error.code] | sort == [range('$task_count' - 1) | "DEPENDENCY_FAILED"] + ["ROUTE_MISMATCH"]'
done
echo "real-model: every runtime passed on each of its API formats"
