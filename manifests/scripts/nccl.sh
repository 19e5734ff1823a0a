. "$SCRIPTS/cards.sh"

set -- $chosen
record all_reduce within "$STEP_SECONDS" "$ALL_REDUCE" --ngpus "$#" --minbytes "$BYTES" --maxbytes "$BYTES" \
    --check 1 --warmup_iters 5 --iters 20 --run_cycles "$((SAMPLES + 1))"
finish
