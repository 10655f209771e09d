#!/usr/bin/env bash
# Usage: apart.sh root|user -- COMMAND...
#
# Runs COMMAND with mounts and processes of its own, so that neither outlives it.
# With `user` it runs as nobody, who can reach $RALPH_BUILD wherever that lies.
# Needs root and: mount util-linux
set -euo pipefail

[[ ${2-} == -- && $# -gt 2 ]] || { echo "usage: ${0##*/} root|user -- COMMAND..." >&2; exit 2; }

if (($$ != 1)); then
  exec setpriv --pdeathsig KILL unshare --pid --mount-proc --kill-child "$BASH" "$0" "$@"
fi

become=()
if [[ $1 == user ]]; then
  become=(setpriv --reuid 65534 --regid 65534 --clear-groups env -u TMPDIR -C /)
  # A private folder above the build is covered with one that holds only the build.
  closed=
  for ((above = 0; above < ${#RALPH_BUILD}; above++)); do
    [[ ${RALPH_BUILD:above:1} != / ]] || "${become[@]}" test -x "${RALPH_BUILD:0:above}/" ||
      { closed=${RALPH_BUILD:0:above}; break; }
  done
  if [[ $closed ]]; then
    cd "$RALPH_BUILD"
    mount -t tmpfs tmpfs "$closed"
    mount --mkdir --no-canonicalize --bind . "$RALPH_BUILD"
  fi
fi

# The shell stays, to collect orphans.
"${become[@]}" "${@:3}"
exit
