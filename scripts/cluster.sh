#!/usr/bin/env bash
# Runs a control plane, a classifier, two edges and two executors on Redis and NATS, all on loopback, until Ctrl-C.
# Usage: scripts/cluster.sh [turnyard.toml]     It uses ten ports from BASE_PORT (18790) on.
config=${1:+$(realpath "$1")}
# shellcheck source=scripts/common.sh
source "$(dirname "$0")/common.sh"

need redis-server redis-server redis
need nats-server nats-server nats-server
[[ -n ${TURNYARD_BIN:-} ]] || cargo build --release --locked
turnyard=${TURNYARD_BIN:-$target/release/turnyard}
port=${BASE_PORT:-18790}
run=$(mktemp -d)
pids=()

stop() {
  # Last in, first out, so that the roles can still reach Redis and NATS while they drain.
  for ((i = ${#pids[@]} - 1; i >= 0; i--)); do
    kill "${pids[i]}" 2>/dev/null || true
    wait "${pids[i]}" || true
  done
  rm -rf "$run"
}
trap stop EXIT
trap 'exit 0' INT TERM

start() {
  local name=$1
  shift
  TURNYARD_DATA_DIR=$run/$name "$@" >"$run/$name.log" 2>&1 &
  pids+=($!)
}

await() {
  for _ in $(seq 1500); do
    curl --silent --fail --noproxy '*' --output /dev/null "http://127.0.0.1:$2" && return
    kill -0 "$!" 2>/dev/null || break
    sleep 0.2
  done
  cat "$run/$1.log" >&2
  echo "error: $1 did not become ready" >&2
  exit 1
}

token() { od -An -N24 -tx1 /dev/urandom | tr -d ' \n'; }
TURNYARD_ADMIN_TOKEN=$(token)
TURNYARD_CLUSTER_TOKEN=$(token)
export TURNYARD_ADMIN_TOKEN TURNYARD_CLUSTER_TOKEN
export TURNYARD_CONTROL=http://127.0.0.1:$((port + 1)) TURNYARD_CLASSIFIER=http://127.0.0.1:$((port + 3))
export TURNYARD_REDIS=redis://127.0.0.1:$((port + 4)) TURNYARD_NATS=nats://127.0.0.1:$((port + 5))

start redis redis-server --bind 127.0.0.1 --port $((port + 4)) --dir "$run" --appendonly yes
start nats nats-server -a 127.0.0.1 -p $((port + 5))
start control "$turnyard" control --listen 127.0.0.1:$((port + 1)) --ops-listen 127.0.0.1:$((port + 6))
await control $((port + 6))/readyz
[[ -n $config ]] || "$turnyard" init "${config:=$run/turnyard.toml}" 2>/dev/null
"$turnyard" apply "$config"
start classifier "$turnyard" classifier --listen 127.0.0.1:$((port + 3)) --ops-listen 127.0.0.1:$((port + 7))
await classifier $((port + 7))/readyz
for n in 0 1; do
  start executor-$n "$turnyard" executor --ops-listen 127.0.0.1:$((port + 8 + n))
  await executor-$n $((port + 8 + n))/readyz
  start edge-$n "$turnyard" edge --listen 127.0.0.1:$((port + 2 * n))
  await edge-$n $((port + 2 * n))/ready
done

cat <<TEXT
The cluster is up. Edges: http://127.0.0.1:$port and http://127.0.0.1:$((port + 2)). Logs: $run
Dashboard: $TURNYARD_CONTROL/#token=$TURNYARD_ADMIN_TOKEN
For operator commands, in another terminal:
  export TURNYARD_CONTROL=$TURNYARD_CONTROL TURNYARD_ADMIN_TOKEN=$TURNYARD_ADMIN_TOKEN
  $turnyard status
Ctrl-C stops it and removes its data.
TEXT
wait
