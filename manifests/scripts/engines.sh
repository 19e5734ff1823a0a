# Shared by the probes that use trtexec. Its flags mean the same on TensorRT 10 and 11.
. "$SCRIPTS/cards.sh"

prepare() {
    record "model $1" within "$SETUP_SECONDS" python3 "$SCRIPTS/densenet.py" "$SCRATCH/$1" "$1" "$BATCH"
}

# build PRECISION FLAG...: set $engine for $device, and build it unless an earlier device of its kind did.
# A run needs $shapes too, or trtexec may choose a batch of 1.
# The graph's own types decide the precision, since TensorRT 11 has no --fp16.
build() {
    folder=$SCRATCH/$1 title="build $1 $device"
    engine=$folder/$(kind_of "$device").engine
    shapes=--shapes=data_0:${BATCH}x3x224x224
    # The model zoo's graph has a fixed shape, and trtexec refuses to be told one for it.
    [ "${MODEL_FORMAT:-} $1" != 'onnx fp32' ] || shapes=''
    [ ! -e "$engine" ] || return 0
    # What outlasts the limit on one card would do so on each of its kind.
    [ ! -e "$engine.late" ] || { record "$title" sh -c 'echo "not tried again"; exit 124'; return; }
    shift
    record "$title" within "$SETUP_SECONDS" "$TRTEXEC" --onnx="$folder/model.onnx" --saveEngine="$engine" \
        --stronglyTyped --noTF32 --skipInference $shapes "$@" && return
    case $? in 124 | 137) : >"$engine.late" ;; esac
    rm -f "$engine"
    return 1
}
