#!/bin/bash
# Queues whatever of this experiment is neither done nor in the queue already.
{% include "start.sh" %}
{% include "queue.sh" %}
{% include "submitting.sh" %}
queue=$(my_jobs)
"${hybridcam[@]}" experiment plan "$folder" --prefix "$prefix" "$@" <<<"$queue"
if [ $# -eq 0 ]; then
  # shellcheck source=/dev/null
  source slurm/plan.sh
fi
