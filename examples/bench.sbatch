#!/bin/bash
# Is offloading from the job's first node to its last worth it? Submit it from this folder, which
# both must share, as they must the key. Arguments go to `skiff bench`.
#SBATCH --job-name=skiff-bench
#SBATCH --nodes=2
#SBATCH --time=10
#SBATCH --output=skiff-bench-%j.txt
set -euo pipefail

node=$(scontrol show hostnames "$SLURM_JOB_NODELIST" | tail -n 1)
log=skiff-serve-$SLURM_JOB_ID.txt
: >"$log"
srun --nodes=1 --ntasks=1 --nodelist="$node" \
    skiff serve "$node:0" --service offloading.py >>"$log" 2>&1 &
daemon=$!
trap 'kill $daemon; wait' EXIT

until address=$(grep -oP 'serving on \K\S+' "$log"); do
    kill -0 $daemon  # ends the job if the daemon has failed; its log says why
    sleep 0.2
done
skiff bench "$address" --service offloading.py:spectrum \
    --json "skiff-bench-$SLURM_JOB_ID.json" --plot "skiff-bench-$SLURM_JOB_ID.png" "$@"
