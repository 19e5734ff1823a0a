. "$SCRIPTS/cards.sh"

# All cards at once: a node's cooling and power supply are part of the test.
for device in $chosen; do
    (
        export CUDA_VISIBLE_DEVICES="$(visible "$device")"
        record "burn $device" within "$STEP_SECONDS" python3 "$SCRIPTS/burn_matmul.py" \
            "$BURN_SECONDS" "$SAMPLES" "$SCRATCH/$(file_of "$device").measured" "$SCRATCH/stop" >"$SCRATCH/$(file_of "$device").log"
        : >"$SCRATCH/$(file_of "$device").measured"
    ) &
done
for device in $chosen; do
    until [ -e "$SCRATCH/$(file_of "$device").measured" ]; do sleep 0.2; done
done
record loaded within "$KERNEL_SECONDS" nvidia-smi -q -x
: >"$SCRATCH/stop"
wait
for device in $chosen; do cat "$SCRATCH/$(file_of "$device").log"; done
record after within "$KERNEL_SECONDS" nvidia-smi -q -x
finish
