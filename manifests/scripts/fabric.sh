. "$SCRIPTS/cards.sh"

if [ -n "${ALONE:-}" ]; then
    record limits cat "$LIMITS"
    record ports list_ports
    record topology within "$KERNEL_SECONDS" nvidia-smi topo -m
    finish
fi

# replay FILE: print a test's output, less what NCCL says of other things than the network, and end as the test did.
replay() {
    sed -E '/NCCL INFO/{/NCCL version|Using network|NET\/|Bootstrap|libibverbs/!d;}' "$1.log"
    [ -e "$1.exit" ] || return 124
    return "$(cat "$1.exit")"
}

ulimit -l "$(ulimit -H -l)" 2>/dev/null
export NCCL_DEBUG=INFO NCCL_DEBUG_SUBSYS=INIT,NET
unset NCCL_DEBUG_FILE
mkdir "$SCRATCH/tests"
set -- $chosen
record 'ports before' list_ports
record pair within "$PAIR_SECONDS" python3 "$SCRIPTS/fabric_reduce.py" "$#" "$SCRATCH/tests"
for log in "$SCRATCH"/tests/*.log; do
    name=${log##*/}
    [ ! -e "$log" ] || record "${name%.log}" replay "${log%.log}"
done
record 'ports after' list_ports
finish
