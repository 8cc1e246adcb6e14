
# Slurm reads the whole path of a job's log as a pattern, in which % is special and a backslash cannot be written.
if [[ $folder == *\\* ]]; then
  echo "Error: Slurm cannot write logs under $folder, because of the backslash in it; rename the folder" >&2
  exit 1
fi
log_root=${folder//%/%%}

# One submit at a time.
exec 9>>.submit.lock
flock 9
