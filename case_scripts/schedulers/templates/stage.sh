{% extends "job.sh" %}
{% block work %}"${hybridcam[@]}" experiment work "$folder" {{ batch }} "$SLURM_ARRAY_TASK_ID"{% endblock %}
