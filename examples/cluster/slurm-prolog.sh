#!/bin/sh
# Drains a node whose cards should take no job. In slurm.conf: Prolog=/usr/local/sbin/slurm-prolog.sh
# It needs ascend-probe.sh beside it, and also works as HealthCheckProgram.
SCONTROL=${SCONTROL:-/usr/bin/scontrol}

# Slurm allows more time than node-problem-detector does.
output=$("${0%/*}/ascend-probe.sh" --deadline 20)
status=$?

# Any other status is a mistake in this set-up. It would be the same on every node, so it must not drain them.
if [ "$status" -ne 1 ]; then
    exit 0
fi

newline='
'
"$SCONTROL" update NodeName="$SLURMD_NODENAME" State=DRAIN Reason="${output%%"$newline"*}"
exit 1
