#!/bin/bash
# Accept a rack: every node's own suite, the cases across nodes, and the bandwidth between all GPUs.
#
#   sbatch --nodes=18 rack.sbatch [more options for pytest, such as --gdr-policy=rack.toml]
#
# GDRCOPY_VENV is a virtual environment with pytest-gdrcopy[mpi], at the same path on every node. Load your MPI first,
# and set SLURM_MPI_TYPE=pmi2 if it is MPICH. Rank 0, on the job's first node, writes the report. The job's exit status
# is the verdict: 0 pass, 1 fail, 75 inconclusive.

#SBATCH --job-name=gdrcopy-rack
#SBATCH --output=gdrcopy-rack-%j.log
#SBATCH --exclusive
#SBATCH --ntasks-per-node=1
#SBATCH --gpus-per-node=4
#SBATCH --time=00:30:00

set -euo pipefail

export PATH="${GDRCOPY_VENV:-/opt/pytest-gdrcopy}/bin:$PATH"

# If a rank dies, the others give it up after --gdr-timeout and finish, so Slurm need not kill them.
exec srun --mpi="${SLURM_MPI_TYPE:-pmix}" --cpu-bind=none --kill-on-bad-exit=0 --wait=0 \
    pytest -p gdrcopy -p no:cacheprovider -q --gdr-mpi --gdr-bench --gdr-report="gdrcopy-rack-$SLURM_JOB_ID" "$@"
