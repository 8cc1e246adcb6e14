#!/bin/bash
# Queues whatever of this experiment is neither done nor in the queue already. Takes --dry-run and --yes.
{% include "start.sh" %}
{% include "queue.sh" %}
{% include "submitting.sh" %}
queue=$(my_jobs)
"${hybridcam[@]}" experiment plan "$folder" --prefix "$prefix" "$@" <<<"$queue"
if [[ " $* " != *" --dry-run "* ]]; then
  # shellcheck source=/dev/null
  source slurm/plan.sh
fi
