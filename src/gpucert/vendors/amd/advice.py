"""What the messages of AMD's stack mean, and AMD's next steps."""

from gpucert.diagnosis import findings
from gpucert.diagnosis.messages import ANYWHERE, PROBE, Rule, rule
from gpucert.model.outcomes import Finding, Layer

_KERNEL_LOG = "dmesg | grep -i -e amdgpu -e kfd"
UNSUITED = "hipErrorNoBinaryForGpu|HIPRTC_ERROR_INVALID_OPTION|cannot load the ROCm library"
CALLED_UNHEALTHY = Finding(
    "hardware",
    "AMD's exporter calls a GPU unhealthy",
    f"On {{node}}: amd-smi metric --ecc; {_KERNEL_LOG}; drain it and reset the GPU",
    remedy="reset",
)
RULES = (
    rule(
        PROBE,
        "Result verification failed",
        "hardware",
        "An AMD GPU computes wrong results",
        f"kubectl cordon {{node}}; then on it: amd-smi metric --ecc; {_KERNEL_LOG}",
    ),
    Rule(PROBE, "hipErrorECCNotCorrectable", findings.ECC_ERRORS),
    rule(
        ANYWHERE,
        r"amdgpu not found in modules|amdgpu driver unavailable|/dev/kfd.{0,40}no such file",
        "driver",
        "The amdgpu driver is not loaded",
        f"On {{node}}: lsmod | grep amdgpu; {_KERNEL_LOG}",
    ),
    rule(
        PROBE,
        "hipErrorNoDevice|hipErrorInvalidDevice|hipErrorInsufficientDriver",
        "driver",
        "HIP cannot use a GPU that the pod has",
        f"On {{node}}: rocminfo; {_KERNEL_LOG}. If the driver is much older than ROCm, set images.rocm",
    ),
)
NEXT_STEPS = {
    findings.MISSING_GPU: f"On {{node}}: lspci -d 1002:; amd-smi list; {_KERNEL_LOG}",
    findings.OFF_THE_BUS: f"kubectl cordon {{node}}; then on it: {_KERNEL_LOG}; lspci -d 1002:",
    findings.NEEDS_RESET: f"On {{node}}: {_KERNEL_LOG}; drain it and reset the GPU",
    findings.UNHEALTHY: f"On {{node}}: amd-smi metric --ecc; {_KERNEL_LOG}",
    findings.ECC_ERRORS: (
        "On {node}: amd-smi metric --ecc --ecc-blocks; drain it and reset the GPU, and replace it if the errors return"
    ),
    findings.BAD_ROWS: "On {node}: amd-smi bad-pages; drain it and reset the GPU",
    findings.WORN_OUT: "kubectl cordon {node}; then on it: amd-smi bad-pages; have the vendor replace the card",
    findings.SLOWED: "On {node}: amd-smi metric --temperature --throttle; check the cooling and the power cables",
    findings.NOT_IN_METRICS: f"On {{node}}: amd-smi list; {_KERNEL_LOG}. If the card is there, read the exporter's log",
    findings.HUNG: f"On {{node}}: {_KERNEL_LOG}",
}
BY_LAYER: dict[Layer | None, str] = {
    None: f"On {{node}}: amd-smi list; {_KERNEL_LOG}",
    "hardware": f"On {{node}}: amd-smi static; amd-smi metric; {_KERNEL_LOG}",
    "runtime": "On {node}: ls -l /dev/kfd /dev/dri; then read the log of AMD's device plugin",
    "operator": "kubectl describe deviceconfigs -A; then read the log of AMD's operator",
    "monitoring": "Restart AMD's exporter on {node}, and read its log",
    "performance": "On {node}, under load: amd-smi metric --clock --power --throttle",
}
FOR_SUPPORT = (
    "amd-smi static --json",
    "amd-smi metric --json",
    "amd-smi bad-pages --json",
    "dmesg -T",
    "lspci -vvv -d 1002:",
)
