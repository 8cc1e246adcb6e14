#!/bin/bash
# Checks and builds this case.
{% include "start.sh" %}
exec "${hybridcam[@]}" case build "$folder"
