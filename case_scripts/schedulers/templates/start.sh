{# The start of every script: sets $folder, and the array `hybridcam` to the command that starts the program. #}
{% for module in site.modules %}
module load {{ module }} || exit
{% endfor %}
set -euo pipefail
{% if is_job is defined %}
cd -- "$1"
{% else %}
cd -- "$(dirname -- "${BASH_SOURCE[0]}")"
{% endif %}
folder=$(pwd -P)
{% if image %}

hybridcam=({{ site.apptainer }} exec --cleanenv --no-eval --no-home{% if gpu %} --nv{% endif %})
bind() {  # --mount reads CSV, so any name is safe inside doubled quotes
  local path=${1//\"/\"\"}
  hybridcam+=(--mount "type=bind,\"source=$path\",\"destination=$path\"")
}
bind "$(cd {{ up }} && pwd -P)"
{% for path in binds %}
bind {{ path }}
{% endfor %}
cache=${HYBRIDCAM_CACHE:-${XDG_CACHE_HOME:-${HOME:-/dev/null}/.cache}/hybridcam}
if ! { mkdir -p -- "$cache" 2>/dev/null && [ -w "$cache" ]; }; then
  cache=$folder/.cache
  mkdir -p -- "$cache"
fi
bind "$cache"
site=${HYBRIDCAM_SITE:-${XDG_CONFIG_HOME:-${HOME:-/dev/null}/.config}/hybridcam/site.toml}
variables=("HYBRIDCAM_CACHE=$cache")
if [ -n "${HYBRIDCAM_SITE:-}" ] || [ -f "$site" ]; then
  bind "$site"
  variables+=("HYBRIDCAM_SITE=$site")
fi
{% if gpu %}
variables+=(${CUDA_VISIBLE_DEVICES:+"CUDA_VISIBLE_DEVICES=$CUDA_VISIBLE_DEVICES"})
{% endif %}
hybridcam+=({{ image }} env "${variables[@]}" hybridcam)
{% else %}

export PATH={{ python.parent }}:$PATH PYTHONNOUSERSITE=1
unset PYTHONPATH PYTHONHOME
hybridcam=({{ python }} -P -m case_scripts)
{% endif %}
