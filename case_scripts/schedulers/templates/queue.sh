
# Job names carry a hash of this folder's path, which is how its jobs are told from all others.
prefix=hybridcam-$(printf %s "$folder" | sha256sum | cut -c1-10)
my_jobs() { squeue --noheader --array --user="$(id -un)" --format='%F %K %T %j'; }
