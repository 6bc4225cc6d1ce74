#!/bin/sh
# Measures one agent's reliability, then compares it with itself.
# Further options go to `experiment run`.
set -eu
export TAU_BENCH_TRIALS="${1:?usage: run.sh gpt-4o-airline.json [OPTION...]}"
shift
replay="$(dirname "$0")/replay.py"

# A task has a row for each trial, and the import keeps one of them.
evalplane dataset import "$TAU_BENCH_TRIALS" --name airline --subject harness:airline \
    --input task_id >&2
early=$(echo '{"first_trial": 0}' | evalplane version create harness:airline -)
late=$(echo '{"first_trial": 2}' | evalplane version create harness:airline -)

evalplane experiment run harness:airline --dataset airline --trials 4 \
    --candidate "$early" --worker "$replay:converse" "$@"
echo >&2
evalplane experiment run harness:airline --dataset airline --trials 2 \
    --candidate "$late" --baseline "$early" --worker "$replay:converse" "$@"
