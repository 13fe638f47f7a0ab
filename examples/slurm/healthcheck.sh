#!/bin/bash
# Drain a node on which GDRCopy is broken. In slurm.conf:
#
#   HealthCheckProgram=/usr/local/sbin/gdrcopy-healthcheck.sh
#   HealthCheckInterval=600
#   HealthCheckNodeState=IDLE,CYCLE
#
# Only the verdict "fail" drains. A busy GPU (exit 75), an interrupted run (2), a run with no cases (5) and a broken
# install of the check itself are logged, and leave the node as it is.

set -uo pipefail

# slurmd passes on no environment, so settings go in this file. Export PYTEST_ADDOPTS there for more options.
# shellcheck source=/dev/null
[[ -r /etc/default/gdrcopy-healthcheck ]] && . /etc/default/gdrcopy-healthcheck
venv=${GDRCOPY_VENV:-/opt/pytest-gdrcopy}
state=${GDRCOPY_STATE:-/var/lib/pytest-gdrcopy}
node=${SLURMD_NODENAME:-$(hostname -s)}
export PATH="$PATH:/usr/local/bin:/usr/bin:/bin"

say() {
    echo "gdrcopy: $*"
    logger -t gdrcopy-healthcheck -- "$*" 2>/dev/null || true
}

mkdir -p "$state" && cd "$state" || exit 0
exec 9>lock
flock --nonblock 9 || exit 0 # the last check is still running
rm -f report/status.txt

# Slurm kills a health check after 60 s. Ending it before that still leaves a report, with any failure so far.
timeout --kill-after=5 50 "$venv/bin/pytest" -p gdrcopy -p no:cacheprovider -q -x \
    --gdr-level=quick --gdr-timeout=15 --gdr-node-name="$node" --gdr-report=report >last-run.log 2>&1 9>&-
status=$?
((status == 0)) && exit 0

# Python also exits with 1 when it cannot import the plugin, which must not drain a whole cluster. So ask the report.
summary=$(cat report/status.txt 2>/dev/null)

if [[ $summary != fail:* ]]; then
    say "not draining $node: exit $status, ${summary:-no report}; see $state/last-run.log"
    exit 0
fi

# Keep the reason of a drain that an administrator or another check has already set.
if ! sinfo --noheader --nodes="$node" --format=%T | grep -qE '^(drain|down|fail)'; then
    scontrol update NodeName="$node" State=DRAIN Reason="gdrcopy: ${summary#fail: }"
fi
say "$node failed: ${summary#fail: }; see $state/report/report.html"
exit 1
