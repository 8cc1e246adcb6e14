#!/bin/bash
# Shows how far each stage of this experiment has come. Takes --json.
{% include "start.sh" %}
{% include "queue.sh" %}

queue=$(my_jobs)
"${hybridcam[@]}" experiment status "$folder" --prefix "$prefix" "$@" <<<"$queue"
