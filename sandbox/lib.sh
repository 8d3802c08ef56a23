# shellcheck shell=bash disable=SC2034
# What the sandbox's scripts share: folders, messages and the build cache.
SANDBOX=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
ROOT=$(dirname "$SANDBOX")
CACHE=${PULUMI_DASK_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/pulumi-dask}
# shellcheck source=sandbox/pins.sh
source "$SANDBOX/pins.sh"

say() { echo "==> $*" >&2; }
fail() { echo "error: $*" >&2; exit 1; }
need() { command -v "$1" >/dev/null || fail "$1 is missing: $2"; }

# step TITLE LOG COMMAND...: runs a long command into LOG, with a sign of life every half minute.
step() {
  local title=$1 log=$2 began=$SECONDS told=$SECONDS pid
  shift 2
  say "$title"
  ("$@") >"$log" 2>&1 &
  pid=$!
  while kill -0 $pid 2>/dev/null; do
    sleep 0.5
    if ((SECONDS - told >= 30)); then told=$SECONDS; echo "    $title: $((SECONDS - began)) s so far" >&2; fi
  done
  wait $pid || { tail -n 20 "$log" >&2; fail "this step failed: $title. Its whole log is $log"; }
}

# cached KEY TITLE COMMAND...: has COMMAND fill a folder once, and prints the folder.
cached() {
  local dir=$CACHE/$1 title=$2
  shift 2
  if [ ! -e "$dir.done" ]; then
    rm -rf "$dir" && mkdir -p "$dir"
    step "$title" "$dir.log" "$@" "$dir"
    touch "$dir.done"
  fi
  echo "$dir"
}
