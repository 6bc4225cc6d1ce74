#!/bin/sh
# Compares two models' recorded GSM8K solutions. Further options go to `experiment run`.
set -eu
export GSM8K_SOLUTIONS="${1:?usage: run.sh example_model_solutions.jsonl [OPTION...]}"
shift
replay="$(dirname "$0")/replay.py"

evalplane dataset import "$GSM8K_SOLUTIONS" --name gsm8k --subject harness:gsm8k \
    --input question --expected ground_truth >&2
baseline=$(echo '{"model": "175b_finetuning"}' | evalplane version create harness:gsm8k -)
candidate=$(echo '{"model": "6b_verification"}' | evalplane version create harness:gsm8k -)

evalplane experiment run harness:gsm8k --dataset gsm8k \
    --candidate "$candidate" --baseline "$baseline" \
    --worker "$replay:solve" --grade "$replay:grade" "$@"
