#!/bin/bash
# Cancels this experiment's jobs and no others. Submitting again continues from the last checkpoints.
{% include "start.sh" %}
{% include "queue.sh" %}

# Later stages first, or they would start as soon as the earlier ones are gone.
jobs=$(my_jobs | awk -v prefix="$prefix-" 'index($4, prefix) == 1 { print $1 }' | sort -run)
for job in $jobs; do
  scancel "$job"
  echo "Cancelled job $job"
done
[ -n "$jobs" ] || echo "This experiment has no jobs in the queue."
