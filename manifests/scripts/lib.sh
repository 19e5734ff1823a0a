# Shared by the probe scripts. POSIX sh: the CUDA base images have dash and coreutils, and little else.

# GKE mounts the driver at $DRIVER_ROOT and WSL at $WSL_ROOT; not every image searches those.
export PATH="$PATH:${DRIVER_ROOT:-}/bin:${WSL_ROOT:-}/lib"
export LD_LIBRARY_PATH="${LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}${DRIVER_ROOT:-}/lib64:${WSL_ROOT:-}/lib"

# As PID 1, a shell with no handler would ignore SIGTERM and hold its GPUs for the whole grace period.
trap 'exit 143' TERM

# record NAME COMMAND...: run a command between the markers that gpucert.parsers.transcript reads.
record() {
    printf '##gpucert begin %s\n' "$1"
    shift
    "$@" 2>&1
    status=$?
    printf '\n##gpucert exit %s\n' "$status"
    return "$status"
}

# Print `nvidia-smi -L`, and set $devices to the UUIDs that CUDA can use: each MIG device, and each card without any.
list_devices() {
    listing=$(timeout "$KERNEL_SECONDS" nvidia-smi -L 2>&1)
    listed=$?
    printf '%s\n' "$listing"
    devices='' card=''
    set -f
    for word in $listing; do
        case $word in
            GPU-*\)) devices="$devices $card" card=${word%)} ;;
            MIG-*\)) devices="$devices ${word%)}" card='' ;;
        esac
    done
    set +f
    devices="$devices $card"
    return "$listed"
}

# End the transcript. A holding probe then keeps its GPUs until it is deleted, or its time is up.
finish() {
    echo '##gpucert done'
    if [ -n "${HOLD:-}" ]; then
        : >"$SCRATCH/ready"
        sleep "$HOLD_SECONDS" &
        wait
    fi
    exit 0
}

echo '##gpucert start'
