"""What the messages of drivers, runtimes and tools mean. The first rule that matches decides."""

import re

from gpucert.diagnosis import findings
from gpucert.outcomes import ClusterFault, Finding, Problem, Untested
from gpucert.text import excerpt

_XID = "On {node}: dmesg | grep -i xid; nvidia-smi -q"

RULES: list[tuple[str, Finding]] = [
    (
        r"driver/library version mismatch|LIB_RM_VERSION_MISMATCH|unsupported display driver / cuda driver",
        Finding(
            "driver",
            "The driver's libraries and its loaded kernel module differ in version",
            "On {node}: cat /proc/driver/nvidia/version; then reboot it",
        ),
    ),
    (
        r"driver not loaded|DRIVER_NOT_LOADED|couldn't communicate with the NVIDIA driver",
        Finding(
            "driver", "The NVIDIA kernel module is not loaded", "On {node}: lsmod | grep nvidia; dmesg | grep NVRM"
        ),
    ),
    (
        r"failed to build (the )?(nvidia )?kernel module|could not resolve linux kernel version|ERROR: modpost"
        r"|(failed|unable) to load (the )?(kernel )?module|could not insert .?nvidia",
        Finding(
            "driver", "The driver cannot be built or loaded for the node's kernel", "On {node}: uname -r; dmesg | tail"
        ),
    ),
    (
        r"system not yet initialized",
        Finding(
            "driver",
            "CUDA cannot start, as on an NVSwitch machine whose fabric manager is not running",
            "On {node}: systemctl status nvidia-fabricmanager",
        ),
    ),
    (
        r"forward compatibility was attempted",
        Finding(
            "driver",
            "The driver is older than the CUDA of the image that uses it",
            "On {node}: compare the CUDA version that nvidia-smi gives with the image's",
        ),
    ),
    (
        r"initialization error: driver (rpc )?error",
        Finding(
            "driver", "The driver does not answer the container toolkit", "On {node}: nvidia-smi; dmesg | grep NVRM"
        ),
    ),
    (
        r"unable to determine the device handle|GPU.is.lost|fallen off the bus|RmInitAdapter failed",
        Finding("hardware", "A GPU no longer answers on the PCIe bus", _XID),
    ),
    (
        r"uncorrectable ECC error|infoROM is corrupted|double bit ECC",
        Finding("hardware", "A GPU reports damaged memory", _XID),
    ),
    (
        r"uncorrectable NVLink error",
        Finding(
            "hardware", "A link between GPUs reports errors", "On {node}: nvidia-smi nvlink -e; dmesg | grep -i xid"
        ),
    ),
    (
        r"GPU requires reset|RESET_REQUIRED",
        Finding("hardware", "A GPU needs a reset", _XID),
    ),
    (
        r"result verification failed",
        Finding("hardware", "A GPU computes wrong results", "kubectl cordon {node}; then on it: dcgmi diag -r 3"),
    ),
    (
        r"no runtime for \S+ is configured|failed to find runtime handler",
        Finding(
            "runtime",
            "The container runtime has no handler for the runtime class",
            "On {node}: containerd config dump | grep nvidia; point the toolkit at the config file really in use",
        ),
    ),
    (
        r"nvidia-container-runtime\S*\W+(no such file|executable file not found|did not terminate successfully)",
        Finding(
            "runtime",
            "The runtime's handler for GPU pods cannot be run",
            "On {node}: containerd config dump | grep BinaryName; restarting the toolkit's pod installs it again",
        ),
    ),
    (
        r"incompatible (platform|strategy) detected|invalid device discovery strategy|detected non-NVML platform",
        Finding(
            "runtime",
            "The device plugin's own container was given no driver",
            "Give the plugin's pod the nvidia runtime class, or make nvidia the default runtime on {node}",
        ),
    ),
    (
        r"unresolvable CDI devices|CDI device injection failed",
        Finding("runtime", "The runtime cannot find the GPU's CDI description", "On {node}: ls /etc/cdi /var/run/cdi"),
    ),
    (
        r"failed to initialize NVML: unknown error",
        Finding(
            "runtime",
            "A container has lost access to its GPU's device nodes",
            "On {node}: nvidia-ctk system create-dev-char-symlinks --create-all",
        ),
    ),
    (
        r"nvidia-smi\W+(not found|no such file)|couldn't find libnvidia-ml|driver version is insufficient",
        Finding(
            "runtime",
            "A pod that was given a GPU did not get the driver's libraries",
            "kubectl get runtimeclass; set `runtime_class`, or check the container toolkit on {node}",
        ),
    ),
    (
        r"load library failed: libnvidia-ml",
        Finding(
            "driver", "The driver's libraries cannot be found on the host", "On {node}: ldconfig -p | grep libnvidia-ml"
        ),
    ),
    (
        r"error running (\w+ )?hook|nvidia-container-cli(\.real)?: \w+ error",
        Finding(
            "runtime",
            "A hook of the container toolkit fails",
            "On {node}: nvidia-container-cli info; check the hook's path in the CDI files in /etc/cdi and /var/run/cdi",
        ),
    ),
    (
        r"failed to setup network for sandbox",
        Finding("runtime", "The node gives pods no network", f"{findings.ON_NODE}; then read the CNI's log"),
    ),
    (r"Allocate failed due to|UnexpectedAdmissionError", findings.NOT_ADMITTED),
    (r"FailedPrepareDynamicResources|failed to prepare dynamic resources", findings.NOT_PREPARED),
    (r"node unregistered", findings.UNREGISTERED),
    (
        r"ImagePullBackOff|ErrImagePull|InvalidImageName",
        Finding(
            "image",
            "A pod's image cannot be pulled",
            "Check that the tag exists and that {node} reaches the registry; a precompiled driver needs one per kernel",
        ),
    ),
]

UNSUITED = re.compile(
    r"unsatisfied condition: cuda>=|no kernel image is available|unsupported toolchain|exec format error"
    r"|forward compatibility was attempted",
    re.IGNORECASE,
)
"""The image was built for a newer driver, or for another GPU or processor. An old card is not a broken card."""


def match(evidence: str) -> Finding | None:
    return next((finding for pattern, finding in RULES if re.search(pattern, evidence, re.IGNORECASE)), None)


def unsuited(evidence: str, image_key: str) -> Untested:
    return Untested(f"the image does not suit this GPU or driver; set images.{image_key}: {excerpt(evidence)}")


def explain(evidence: str, otherwise: Finding, image_key: str = "vectoradd") -> Problem:
    """The problem that a pod's or a tool's failure amounts to."""
    if UNSUITED.search(evidence):
        return unsuited(evidence, image_key)
    return ClusterFault(excerpt(evidence), match(evidence) or otherwise)
