"""What the messages of drivers, runtimes and operands mean, and where each can be seen.

They come from the error paths of NVML, the CUDA runtime, libnvidia-container, the toolkit, the device plugin, the
operator's validator and driver container, the DRA driver, HAMi and the kubelet. The first match decides, so a cause
stands before the messages that wrap it.
"""

from collections.abc import Collection
from typing import Literal, NamedTuple, get_args

from gpucert.diagnosis import findings
from gpucert.inventory.operands import Role
from gpucert.model.outcomes import Finding, Layer

Source = Literal["probe", "event"] | Role
"""A program in a GPU pod; that pod's status and events; or the state, events and log of an operand."""

PROBE: tuple[Source, ...] = ("probe",)
OPERANDS: tuple[Source, ...] = get_args(Role)
STARTS: tuple[Source, ...] = ("event", *OPERANDS)
ANYWHERE: tuple[Source, ...] = (*PROBE, *STARTS)
CUDA: tuple[Source, ...] = ("probe", "cuda-validator", "validator")
PLUGINS: tuple[Source, ...] = ("device-plugin", "hami", "gfd")


class Rule(NamedTuple):
    seen: Collection[Source]
    pattern: str
    finding: Finding


def _rule(seen: Collection[Source], pattern: str, layer: Layer, summary: str, next_step: str) -> Rule:
    return Rule(seen, pattern, Finding(layer, summary, next_step))


_NVRM = "On {node}: nvidia-smi; dmesg | grep NVRM"
_ITS_LOG = f"{findings.ON_NODE}; then read the log of"

WRONG_RESULTS = Finding(
    "hardware", "A GPU computes wrong results", "kubectl cordon {node}; then on it: dcgmi diag -r 3"
)
DAMAGED_MEMORY = Finding(
    "hardware", "A GPU reports damaged memory", "On {node}: nvidia-smi -q -d ECC,ROW_REMAPPER", remedy="reset"
)
NO_FABRIC = Finding(
    "driver",
    "CUDA cannot start, as on an NVSwitch machine whose fabric manager is not running",
    "On {node}: systemctl status nvidia-fabricmanager",
)
WRONG_LIBCUDA = Finding(
    "driver",
    "The CUDA library in a pod does not go with the node's driver",
    "On {node}: compare /proc/driver/nvidia/version with the libcuda that pods load, as from /usr/local/cuda/compat",
)
LOST_ACCESS = Finding(
    "runtime",
    "A container has lost access to its GPU's device nodes",
    "On {node}: nvidia-smi. If that works: nvidia-ctk system create-dev-char-symlinks --create-all; restart the pod",
)
NO_LIBRARIES = Finding(
    "runtime",
    "A pod that was given a GPU did not get the driver's libraries",
    "kubectl get runtimeclass; set `runtime_class`, or check the container toolkit on {node}",
)
PLUGIN_HAS_NO_DRIVER = Finding(
    "runtime",
    "The device plugin's own container was given no driver",
    "On {node}: nvidia-smi. If that works, give the plugin's pod the nvidia runtime class, or make that the default",
)
NO_CONTACT = Finding(
    "driver", "nvidia-smi cannot reach the NVIDIA kernel module", "On {node}: lsmod | grep nvidia; dmesg | grep NVRM"
)
NO_DEVICE_NODES = Finding(
    "runtime",
    "A pod cannot reach the driver whose GPUs the DRA driver publishes",
    "On {node}: nvidia-smi, which creates /dev/nvidia*; then restart the DRA driver's pod, which describes those",
)
NO_CUDA = Finding(
    "driver", "CUDA cannot initialise", "On {node}: lsmod | grep nvidia_uvm; ls /dev/nvidia-uvm; dmesg | grep -i nvidia"
)
NO_MPS = Finding("device-plugin", "The MPS control daemon does not answer", f"{_ITS_LOG} the MPS control daemon")

TABLE = [
    # The card.
    Rule(
        ANYWHERE,
        r"unable to determine the device handle|GPU.is.lost|fallen off the bus",
        findings.OFF_THE_BUS,
    ),
    Rule(ANYWHERE, r"GPU requires reset|RESET_REQUIRED", findings.NEEDS_RESET),
    Rule(ANYWHERE, r"uncorrectable ECC error|double bit ECC", DAMAGED_MEMORY),
    Rule(CUDA, r"result verification failed", WRONG_RESULTS),
    _rule(ANYWHERE, r"RmInitAdapter failed", "hardware", "The driver cannot start a GPU", _NVRM),
    _rule(
        ANYWHERE,
        r"infoROM is corrupted|CORRUPTED_INFOROM",
        "hardware",
        "A GPU's infoROM is corrupted",
        "On {node}: nvidia-bug-report.sh, for the vendor's support",
    ),
    _rule(
        ANYWHERE,
        r"insufficient.(external.)?power",
        "hardware",
        "A GPU gets too little power",
        "Check the power cables of {node}",
    ),
    _rule(
        CUDA,
        r"uncorrectable NVLink error|over nvlink or a hardware error",
        "hardware",
        "A link between GPUs reports errors",
        "On {node}: nvidia-smi nvlink -e; dmesg | grep -i xid",
    ),
    # The driver.
    _rule(
        ANYWHERE,
        r"driver/library version mismatch|LIB_RM_VERSION_MISMATCH",
        "driver",
        "The driver's libraries and its loaded kernel module differ in version",
        "On {node}: cat /proc/driver/nvidia/version; then reboot it",
    ),
    Rule(CUDA, r"unsupported display driver / cuda driver", WRONG_LIBCUDA),
    _rule(
        ["driver"],
        r"could not resolve linux kernel version|failed to update package cache|failed to reach RHEL package"
        r"|RHEL entitlement|unable to (find a match|locate package).*(kernel|linux)",
        "driver",
        "The driver's container cannot get the headers of the node's kernel",
        "On {node}: uname -r; check that the package mirror has that kernel, or use a precompiled driver",
    ),
    _rule(
        ["driver"],
        r"key was rejected by service|required key not available",
        "driver",
        "The kernel refuses the driver's unsigned module",
        "On {node}: mokutil --sb-state; use a signed driver, or turn Secure Boot off",
    ),
    _rule(
        ["driver"],
        r"failed to unload nouveau|nouveau .*(is|currently) in use",
        "driver",
        "nouveau holds the GPUs",
        "On {node}: lsmod | grep nouveau; put it on the kernel's blacklist",
    ),
    _rule(
        ["driver"],
        r"until all GPU pods are drained|failed to drain node",
        "operator",
        "A driver upgrade waits for pods that cannot be evicted",
        f"{findings.ON_NODE}; kubectl get pdb -A",
    ),
    _rule(
        ["driver"],
        r"driver is in use|failed to unload (the )?(kernel module|nvidia driver)",
        "driver",
        "The old kernel module is in use, and cannot be unloaded",
        "On {node}: fuser -v /dev/nvidia*; stop what holds them",
    ),
    _rule(
        ["driver", "toolkit", "validator"],
        r"failed to build (the )?(nvidia )?kernel module|ERROR: modpost|error occurred while performing the step"
        r"|make(\[\d\])?: \*\*\*|(failed|unable) to load (the )?(kernel )?module|could not insert .?nvidia",
        "driver",
        "The driver cannot be built or loaded for the node's kernel",
        "On {node}: uname -r; dmesg | tail",
    ),
    _rule(
        ANYWHERE,
        r"driver.not.loaded",
        "driver",
        "The NVIDIA kernel module is not loaded",
        "On {node}: lsmod | grep nvidia; dmesg | grep NVRM",
    ),
    Rule(
        [*CUDA, "dra-nvidia"], r"system not yet initialized|NVLink fabric (not attached|registration error)", NO_FABRIC
    ),
    Rule(ANYWHERE, r"couldn't communicate with the NVIDIA driver", NO_CONTACT),
    Rule(CUDA, r"error code (initialization|unknown) error", NO_CUDA),
    _rule(
        CUDA,
        r"forward compatibility was attempted",
        "driver",
        "The driver is older than the CUDA of the image that uses it",
        "On {node}: compare the CUDA version that nvidia-smi gives with the image's",
    ),
    _rule(
        STARTS,
        r"(initialization|detection) error: driver (rpc )?error",
        "driver",
        "The driver does not answer the container toolkit",
        _NVRM,
    ),
    _rule(
        STARTS,
        r"load library failed: libnvidia-ml",
        "driver",
        "The driver's libraries cannot be found on the host",
        "On {node}: ldconfig -p | grep libnvidia-ml; compare with the toolkit's driver root",
    ),
    _rule(
        STARTS,
        r"detection error: nvml error|error getting device handle for index",
        "driver",
        "The driver cannot read one of the node's GPUs",
        _NVRM,
    ),
    _rule(
        ["dra-nvidia"],
        r"Has the NVIDIA GPU driver been set up|(libnvidia-ml\.so\.1|nvidia-smi): not found",
        "driver",
        "The DRA driver finds no NVIDIA driver under the root that it was given",
        "On {node}: nvidia-smi; then set the chart's nvidiaDriverRoot: /, or the operator's /run/nvidia/driver",
    ),
    # The runtime.
    _rule(
        STARTS,
        r"no runtime for \S+ is configured|failed to find runtime handler",
        "runtime",
        "The container runtime has no handler for the runtime class",
        "On {node}: containerd config dump | grep nvidia; point the toolkit at the config file really in use",
    ),
    _rule(
        STARTS,
        r"unresolvable CDI devices|failed to stat CDI host device|CDI device injection failed",
        "runtime",
        "The runtime finds no CDI description that fits the GPU",
        "On {node}: ls /etc/cdi /var/run/cdi; restarting the pod that wrote one has it written again",
    ),
    _rule(
        STARTS,
        r"nvidia-container-runtime\S*\W+(no such file|executable file not found|did not terminate successfully)",
        "runtime",
        "The runtime's handler for GPU pods cannot be run",
        "On {node}: containerd config dump | grep BinaryName; then install the container toolkit again",
    ),
    _rule(
        ["toolkit"],
        r"unable to dial|unable to (restart|signal) (containerd|crio)|unsupported config version"
        r"|unable to load (containerd )?config",
        "runtime",
        "The toolkit cannot set up the container runtime",
        "Compare the toolkit's CONTAINERD_SOCKET, CONTAINERD_CONFIG and version with the runtime of {node}",
    ),
    _rule(
        ["validator", "toolkit"],
        r"failed to create symlinks under /dev/char|error creating symlink",
        "operator",
        "The validator cannot create the links in /dev/char",
        "Set DISABLE_DEV_CHAR_SYMLINK_CREATION=true in the ClusterPolicy's validator.driver.env",
    ),
    Rule(ANYWHERE, r"failed to initialize NVML: unknown error|nvml\.Init: unknown error", LOST_ACCESS),
    _rule(
        ANYWHERE,
        r"NVML( error)?: insufficient permissions",
        "runtime",
        "A container may not open the GPU's device nodes",
        "On {node}: ls -lZ /dev/nvidia*; check their mode, SELinux, and the toolkit's `user` and `no-cgroups`",
    ),
    Rule(
        PLUGINS,
        r"incompatible (platform|strategy) detected|invalid device discovery strategy|detected non-NVML platform"
        r"|unsupported platform detected|only supported on NVML-based systems|could not load NVML library",
        PLUGIN_HAS_NO_DRIVER,
    ),
    Rule(
        PROBE,
        r"nvidia-smi\W+(not found|no such file)|couldn't find libnvidia-ml|driver version is insufficient",
        NO_LIBRARIES,
    ),
    _rule(
        ["validator", "cuda-validator"],
        r"nvidia-smi\W+executable file not found|couldn't find libnvidia-ml",
        "runtime",
        "The validator's container was given no driver",
        f"{_ITS_LOG} the toolkit's pod",
    ),
    _rule(
        STARTS,
        r"device error: .*unknown device",
        "device-plugin",
        "The device plugin hands out a GPU that the driver does not know",
        "On {node}: nvidia-smi -L. If no GPU is missing, restart the device plugin",
    ),
    _rule(
        STARTS,
        r"error (running|executing) (\w+ )?hook|nvidia-container-cli(\.real)?: \w+ error"
        r"|failed to create the automatic CDI",
        "runtime",
        "A hook of the container toolkit fails",
        "On {node}: nvidia-container-cli info; check what the evidence names in the toolkit's config and its CDI files",
    ),
    _rule(
        STARTS,
        r"failed to setup network for sandbox",
        "runtime",
        "The node gives pods no network",
        f"{_ITS_LOG} the CNI",
    ),
    # What hands the GPUs out.
    _rule(
        [*PLUGINS, "mps"],
        r"specified config \S* ?does not exist",
        "labels",
        "The node names a config that the device plugin does not have",
        "kubectl get node {node} -L nvidia.com/device-plugin.config; compare with the keys of the plugin's ConfigMap",
    ),
    _rule(
        [*PLUGINS, "mps"],
        r"unable to load config|unable to validate flags|unable to parse config",
        "device-plugin",
        "The device plugin refuses its config",
        "Correct the plugin's ConfigMap or flags as the evidence says, and restart its pod on {node}",
    ),
    _rule(
        PLUGINS,
        r"(error|invalid).*(has no MIG devices configured|more than one MIG device type|same migEnabled value)",
        "device-plugin",
        "The node's MIG layout does not go with the plugin's strategy",
        "On {node}: nvidia-smi -L; create instances, turn MIG off, or choose the strategy `mixed`",
    ),
    _rule(
        PLUGINS,
        r"failed to create FS watcher.*too many open files",
        "device-plugin",
        "The device plugin has run out of inotify instances",
        "On {node}: sysctl fs.inotify; raise max_user_instances",
    ),
    _rule(
        PLUGINS,
        r"could not register device plugin|failed to create FS watcher",
        "device-plugin",
        "The device plugin cannot reach the kubelet's socket",
        "On {node}: compare the kubelet's root folder with the hostPath that the plugin mounts",
    ),
    Rule([*PROBE, *PLUGINS], r"MPS client failed to connect|MPS server is not ready|waiting for MPS daemon", NO_MPS),
    _rule(
        PROBE,
        r"fail to open shrreg",
        "device-plugin",
        "HAMi's library cannot write its cache",
        "On {node}: ls -ld /usr/local/vgpu/containers /tmp/vgpulock",
    ),
    _rule(
        ["dra-nvidia"],
        r"checkpoint (failed checksum|is corrupted)",
        "device-plugin",
        "The DRA driver cannot read its checkpoint",
        "Drain {node}, and remove checkpoint.json from the driver's folder under /var/lib/kubelet/plugins",
    ),
    _rule(
        ["event"],
        r"no binding pod found|device number not matched",
        "scheduler",
        "A GPU pod reached HAMi's plugin without going through its scheduler",
        "kubectl get mutatingwebhookconfigurations; then read the log of hami-scheduler",
    ),
    Rule(["event"], r"Allocate failed due to|UnexpectedAdmissionError", findings.NOT_ADMITTED),
    Rule(["event"], r"FailedPrepareDynamicResources|failed to prepare dynamic resources", findings.NOT_PREPARED),
    Rule(["event"], r"node unregistered", findings.UNREGISTERED),
    Rule(["event"], r"failed calling webhook", findings.DEAD_WEBHOOK),
    _rule(
        STARTS,
        r"ImagePullBackOff|ErrImagePull|InvalidImageName",
        "image",
        "A pod's image cannot be pulled",
        "Check that the tag exists and that {node} reaches the registry; a precompiled driver needs one per kernel",
    ),
]
