#!/bin/sh
# Installs pinned peers into ${PEERS:-target/peers}, then prints the side-by-side table. Arguments
# select workloads, such as `W1 W4`. Needs Linux, Python 3.11, Node.js 26, `unshare` and `ip`.
set -eu
cd "$(dirname "$0")/.."
mkdir -p "${PEERS:=target/peers}"
PEERS=$(cd "$PEERS" && pwd)
export PEERS

install_python_peer() {
    directory=$PEERS/$1
    shift
    [ -d "$directory" ] && return
    python3 -m venv "$directory"
    "$directory/bin/pip" -q install 'openai[aiohttp]==3.80.0' aiohttp==3.14.5 uvloop==0.24.0 "$@" || { rm -r "$directory" && exit 1; }
}

# --ignore-scripts prevents Restate's server package from sending analytics.
[ -d "$PEERS/restate" ] || npm install --prefix "$PEERS/restate" --ignore-scripts --no-audit --no-fund --save-exact \
    @restatedev/restate-server@1.8.1 @restatedev/restate-sdk@1.18.4 openai@7.83.0
install_python_peer langgraph langgraph==1.3.7 langgraph-checkpoint==4.4.2 langgraph-checkpoint-sqlite==3.2.0
install_python_peer dbos dbos==3.9.0 sqlalchemy==2.1.11

cargo build --release
cargo bench --bench workloads --no-run
# Everything runs in a network namespace that has only loopback.
exec unshare -rn sh -c 'ip link set lo up && exec cargo bench --quiet --offline --bench workloads -- "$@"' sh "$@"
