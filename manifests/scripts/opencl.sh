. "$SCRIPTS/lib.sh"

may_render() {
    for path in "$DRI"/renderD*; do
        [ ! -e "$path" ] || [ -w "$path" ] || return 1
    done
}

record access may_render
record compile cc -o "$SCRATCH/opencl_add" "$SCRIPTS/opencl_add.c" -l:libOpenCL.so.1 || finish
record add timeout -k 5 "$KERNEL_SECONDS" "$SCRATCH/opencl_add"
finish
