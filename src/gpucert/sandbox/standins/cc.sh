#!/bin/sh
# Stands in for the compiler of Intel's image, in `cc -o PROGRAM opencl_add.c ...`. It compiles nothing.
[ "$1" = -o ] && [ -r "$3" ] || { echo "cc: cannot read $3" >&2; exit 1; }
cat >"$2" <<'PROGRAM'
#!/bin/sh
[ -n "${SIMULATED_OPENCL:-}" ] || { echo 'OpenCL has no GPU device'; exit 1; }
echo "All sums are right on $SIMULATED_OPENCL"
PROGRAM
chmod +x "$2"
