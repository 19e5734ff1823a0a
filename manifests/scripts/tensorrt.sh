. "$SCRIPTS/engines.sh"

prepare fp32 && prepare fp16 || finish

for device in $chosen; do
    export CUDA_VISIBLE_DEVICES="$(visible "$device")"
    for precision in fp32 fp16; do
        build "$precision" || break
        output=$folder/$(file_of "$device").output times=$folder/$(file_of "$device").times
        record "run $precision $device" within "$STEP_SECONDS" "$TRTEXEC" --loadEngine="$engine" $shapes \
            --loadInputs="data_0:$folder/input.bin" --exportOutput="$output" --exportTimes="$times" \
            --useCudaGraph --useSpinWait --noDataTransfers --warmUp=1000 --duration="$SAMPLES" \
            --iterations="$((SAMPLES * 10))" --avgRuns=1000 || break
        record "result $precision $device" python3 "$SCRIPTS/trtexec_result.py" "$engine" "$output" "$times" "$SAMPLES"
    done
done
finish
