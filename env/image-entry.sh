#!/bin/bash
# `hybridcam` and `create_case` inside the image, which is read-only and may be started with no home folder.
set -eu
unset "${!PYTHON@}" "${!NUMBA_@}"
export PYTHONNOUSERSITE=1

is_own() { mkdir -p -- "$1" 2>/dev/null && [ -O "$1" ] && [ -w "$1" ]; }

# Kernels are compiled for the processor at hand, so they need a writable cache.
if [ -z "${HYBRIDCAM_CACHE:-}" ]; then
  HYBRIDCAM_CACHE=${XDG_CACHE_HOME:-${HOME:-/dev/null}/.cache}/hybridcam
  if ! is_own "$HYBRIDCAM_CACHE"; then
    HYBRIDCAM_CACHE=/tmp/hybridcam-$(id -u)
    if [ -L "$HYBRIDCAM_CACHE" ] || ! (umask 077 && is_own "$HYBRIDCAM_CACHE"); then
      echo "Error: there is no folder for compiled kernels; set HYBRIDCAM_CACHE to one that you can write to" >&2
      exit 1
    fi
  fi
fi
export HYBRIDCAM_CACHE MPLCONFIGDIR=$HYBRIDCAM_CACHE/matplotlib KERAS_HOME=$HYBRIDCAM_CACHE/keras

# The coupler was compiled with the image. A link is made whole or not at all, however many jobs start at once.
{ mkdir -p -- "$HYBRIDCAM_CACHE/coupler" && ln -s /opt/hybridcam/coupler/*.so "$HYBRIDCAM_CACHE/coupler/"; } 2>/dev/null || true

program=main
[ "${0##*/}" = hybridcam ] || program=create_case_main
exec /opt/hybridcam/prefix/bin/python -P -c "from case_scripts.cli import $program; $program()" "$@"
