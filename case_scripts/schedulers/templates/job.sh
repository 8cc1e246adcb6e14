#!/bin/bash{% if site.modules %} -l{% endif %}

{% for option in options %}
#SBATCH {{ option | safe }}
{% endfor %}
# Written by hybridcam at every submit. Its one argument is the folder to work in.
{% set is_job = true %}
{% include "start.sh" %}

# Slurm sends USR1 shortly before the wall time. The work then checkpoints, and the job goes back into the queue.
time_is_up=
{% block work %}{% endblock %} &
worker=$!
trap 'time_is_up=yes; kill -TERM "$worker" 2>/dev/null || true' USR1
trap 'kill -TERM "$worker" 2>/dev/null || true' TERM
while status=0; wait "$worker" || status=$?; kill -0 "$worker" 2>/dev/null; do :; done

if [ -n "$time_is_up" ] && [ "$status" -ne 0 ]; then
  if [ "${SLURM_RESTART_COUNT:-0}" -ge {{ site.max_requeues }} ]; then
    echo "Not requeued: max_requeues of the site file is reached. Submit again to continue." >&2
    exit 1
  fi
  # One element of an array has the whole array's number as its own, so name it by its index.
  scontrol requeue "${SLURM_ARRAY_JOB_ID:-$SLURM_JOB_ID}${SLURM_ARRAY_TASK_ID:+_$SLURM_ARRAY_TASK_ID}"
fi
exit "$status"
