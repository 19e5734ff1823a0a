. "$SCRIPTS/cards.sh"

# A host engine of the pod's own, which sees only the pod's GPUs. It returns once it listens.
record hostengine within "$KERNEL_SECONDS" nv-hostengine --bind-interface 127.0.0.1 \
    --pid "$SCRATCH/hostengine.pid" --log-filename "$SCRATCH/hostengine.log" --home-dir "$SCRATCH" || finish

cd "$SCRATCH" || finish # the diagnostic writes its statistics to the current folder
for device in $chosen; do
    record "diag $device" within "$STEP_SECONDS" dcgmi diag --run "$DIAG_LEVEL" --entity-id "$device" --json \
        ${DIAG_PARAMETERS:+--parameters "$DIAG_PARAMETERS"}
done
finish
