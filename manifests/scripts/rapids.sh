. "$SCRIPTS/cards.sh"

for device in $chosen; do
    export CUDA_VISIBLE_DEVICES="$(visible "$device")"
    record "cudf $device" within "$STEP_SECONDS" python3 "$SCRIPTS/cudf_sums.py" "$ROWS" "$GROUPS_OF_ROWS" "$SAMPLES"
done
finish
