. "$SCRIPTS/lib.sh"

record list list_devices || finish
record status timeout "$KERNEL_SECONDS" nvidia-smi -q -x
record topology timeout "$KERNEL_SECONDS" nvidia-smi topo -m

[ -z "${NO_CUDA:-}" ] || finish

# A pod that sees more GPUs than it asked for sees a tenant's. Leave them all alone.
set -- $devices
[ "$#" -le "$SLOTS" ] || finish

for device; do
    export CUDA_VISIBLE_DEVICES="$(visible "$device")"
    record "vectoradd $device" timeout -k 5 "$KERNEL_SECONDS" "$SAMPLE"
done
finish
