{% extends "job.sh" %}
{% block work %}"${hybridcam[@]}" case run "$folder"{% endblock %}
