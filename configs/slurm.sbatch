#!/usr/bin/env bash
# Submit with: sbatch configs/slurm.sbatch
# A requeued or resubmitted job resumes from $RUN, which all nodes must see.
#SBATCH --job-name=d2gcn
#SBATCH --nodes=1
#SBATCH --ntasks-per-node=4
#SBATCH --gpus-per-node=4
#SBATCH --cpus-per-task=8
#SBATCH --mem=64G
#SBATCH --time=04:00:00
#SBATCH --requeue
#SBATCH --open-mode=append
# Leave time for two evaluations and a checkpoint before the limit.
#SBATCH --signal=USR1@300
set -euo pipefail

RUN=${RUN:-runs/minibatch}

# Some versions of srun do not inherit the job's CPUs for each task.
srun --kill-on-bad-exit=1 --cpus-per-task="$SLURM_CPUS_PER_TASK" \
    .venv/bin/python -m d2gcn_pl fit \
    --config configs/minibatch.yaml \
    --data.num_workers 4 \
    --trainer.devices "$SLURM_NTASKS_PER_NODE" \
    --trainer.num_nodes "$SLURM_JOB_NUM_NODES" \
    --trainer.default_root_dir "$RUN"
