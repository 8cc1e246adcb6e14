#!/bin/bash
# Checks and builds this case, then queues it on Slurm. On a machine without Slurm it runs the case at once.
{% include "start.sh" %}
if ! command -v sbatch >/dev/null; then
  echo "There is no sbatch here, so the case runs on this machine."
  exec "${hybridcam[@]}" case run "$folder"
fi
{% include "queue.sh" %}
{% include "submitting.sh" %}
queued=$(my_jobs | awk -v name="$prefix" '$4 == name { print $1 }')
if [ -n "$queued" ]; then
  echo "Error: this case is already in the queue as job $queued" >&2
  exit 1
fi
"${hybridcam[@]}" case prepare "$folder"
job=$(sbatch --parsable --job-name="$prefix" --output="$log_root/run/slurm-%j.log" case.run "$folder")
echo "$(date -u +%Y-%m-%dT%H:%M:%SZ) submitted: job $job" >>CaseStatus
echo "Submitted job $job"
