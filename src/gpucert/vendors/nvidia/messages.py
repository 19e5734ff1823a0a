"""What the messages of NVIDIA's drivers, runtimes and operands mean, and where each can be seen.

They come from the error paths of NVML, the CUDA runtime, libnvidia-container, the toolkit, the device plugin, the
operator's validator and driver container, the DRA driver, HAMi and the kubelet. The first match decides, so a cause
stands before the messages that wrap it.
"""

import re

from gpucert.diagnosis import findings, messages
from gpucert.diagnosis.messages import ANYWHERE, ITS_LOG, PROBE, STARTS, Rule, Source, rule
from gpucert.model.outcomes import Finding

CUDA: tuple[Source, ...] = ("probe", "cuda-validator", "validator")
PLUGINS: tuple[Source, ...] = ("device-plugin", "hami", "gfd")

UNSUITED = re.compile(
    r"unsatisfied condition: (cuda>=|brand|arch)|no kernel image is available|unsupported toolchain|exec format error"
    r"|forward compatibility was attempted|driver is a stub library",
    re.IGNORECASE,
)
"""The image was built for a newer driver, or for another GPU or processor. An old card is not a broken card."""

TOO_LARGE = ("maximum request size for shared resources is 1", "invalid request for sharing GPU")
"""NVIDIA's plugin and GKE's."""
ONE_SLOT_ONLY = re.compile("|".join(TOO_LARGE))

_NVRM = "On {node}: nvidia-smi; dmesg | grep NVRM"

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
    "On {node}: nvidia-smi. If that works, run nvidia-ctk system create-dev-char-symlinks --create-all, and retry",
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
    "On {node}: nvidia-smi; that creates /dev/nvidia*; then restart the DRA driver's pod, which describes those",
)
NO_CUDA = Finding(
    "driver", "CUDA cannot initialise", "On {node}: lsmod | grep nvidia_uvm; ls /dev/nvidia-uvm; dmesg | grep -i nvidia"
)
NO_MPS = Finding("device-plugin", "The MPS control daemon does not answer", f"{ITS_LOG} the MPS control daemon")
UNREGISTERED = Finding(
    "device-plugin",
    "HAMi's scheduler does not know the node's GPUs",
    "Read the log of hami-device-plugin on {node}; it needs the label gpu=on, and nvidia as the default runtime",
)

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
    rule(ANYWHERE, r"RmInitAdapter failed", "hardware", "The driver cannot start a GPU", _NVRM),
    rule(
        ANYWHERE,
        r"infoROM is corrupted|CORRUPTED_INFOROM",
        "hardware",
        "A GPU's infoROM is corrupted",
        "On {node}: nvidia-bug-report.sh; send its file to the vendor's support",
    ),
    rule(
        ANYWHERE,
        r"insufficient.(external.)?power",
        "hardware",
        "A GPU gets too little power",
        "Check the power cables of {node}",
    ),
    rule(
        CUDA,
        r"uncorrectable NVLink error|over nvlink or a hardware error",
        "hardware",
        "A link between GPUs reports errors",
        "On {node}: nvidia-smi nvlink -e; dmesg | grep -i xid",
    ),
    # The driver.
    rule(
        ANYWHERE,
        r"driver/library version mismatch|LIB_RM_VERSION_MISMATCH",
        "driver",
        "The driver's libraries and its loaded kernel module differ in version",
        "On {node}: cat /proc/driver/nvidia/version; then reboot it",
    ),
    Rule(CUDA, r"unsupported display driver / cuda driver", WRONG_LIBCUDA),
    rule(
        ["driver"],
        r"could not resolve linux kernel version|failed to update package cache|failed to reach RHEL package"
        r"|RHEL entitlement|unable to (find a match|locate package).*(kernel|linux)",
        "driver",
        "The driver's container cannot get the headers of the node's kernel",
        "On {node}: uname -r; check that the package mirror has that kernel, or use a precompiled driver",
    ),
    rule(
        ["driver"],
        r"key was rejected by service|required key not available",
        "driver",
        "The kernel refuses the driver's unsigned module",
        "On {node}: mokutil --sb-state; use a signed driver, or turn Secure Boot off",
    ),
    rule(
        ["driver"],
        r"failed to unload nouveau|nouveau .*(is|currently) in use",
        "driver",
        "nouveau holds the GPUs",
        "On {node}: lsmod | grep nouveau; put it on the kernel's blacklist",
    ),
    rule(
        ["driver"],
        r"until all GPU pods are drained|failed to drain node",
        "operator",
        "A driver upgrade waits for pods that cannot be evicted",
        f"{findings.ON_NODE}; kubectl get pdb -A",
    ),
    rule(
        ["driver"],
        r"driver is in use|failed to unload (the )?(kernel module|nvidia driver)",
        "driver",
        "The old kernel module is in use, and cannot be unloaded",
        "On {node}: fuser -v /dev/nvidia*; stop what holds them",
    ),
    rule(
        ["driver", "toolkit", "validator"],
        r"failed to build (the )?(nvidia )?kernel module|ERROR: modpost|error occurred while performing the step"
        r"|make(\[\d\])?: \*\*\*|(failed|unable) to load (the )?(kernel )?module|could not insert .?nvidia",
        "driver",
        "The driver cannot be built or loaded for the node's kernel",
        "On {node}: uname -r; dmesg | tail",
    ),
    rule(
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
    rule(
        CUDA,
        r"forward compatibility was attempted",
        "driver",
        "The driver is older than the CUDA of the image that uses it",
        "On {node}: compare the CUDA version that nvidia-smi gives with the image's",
    ),
    rule(
        STARTS,
        r"(initialization|detection) error: driver (rpc )?error",
        "driver",
        "The driver does not answer the container toolkit",
        _NVRM,
    ),
    rule(
        STARTS,
        r"load library failed: libnvidia-ml",
        "driver",
        "The driver's libraries cannot be found on the host",
        "On {node}: ldconfig -p | grep libnvidia-ml; compare with the toolkit's driver root",
    ),
    rule(
        STARTS,
        r"detection error: nvml error|error getting device handle for index",
        "driver",
        "The driver cannot read one of the node's GPUs",
        _NVRM,
    ),
    rule(
        ["dra-nvidia"],
        r"Has the NVIDIA GPU driver been set up|(libnvidia-ml\.so\.1|nvidia-smi): not found",
        "driver",
        "The DRA driver finds no NVIDIA driver under the root that it was given",
        "On {node}: nvidia-smi; then set the chart's nvidiaDriverRoot: /, or the operator's /run/nvidia/driver",
    ),
    # The runtime.
    messages.NO_HANDLER,
    messages.NO_CDI_DEVICE,
    rule(
        STARTS,
        r"nvidia-container-runtime\S*\W+(no such file|executable file not found|did not terminate successfully)",
        "runtime",
        "The runtime's handler for GPU pods cannot be run",
        "On {node}: containerd config dump | grep BinaryName; then install the container toolkit again",
    ),
    rule(
        ["toolkit"],
        r"unable to dial|unable to (restart|signal) (containerd|crio)|unsupported config version"
        r"|unable to load (containerd )?config",
        "runtime",
        "The toolkit cannot set up the container runtime",
        "Compare the toolkit's CONTAINERD_SOCKET, CONTAINERD_CONFIG and version with the runtime of {node}",
    ),
    rule(
        ["validator", "toolkit"],
        r"failed to create symlinks under /dev/char|error creating symlink",
        "operator",
        "The validator cannot create the links in /dev/char",
        "Set DISABLE_DEV_CHAR_SYMLINK_CREATION=true in the ClusterPolicy's validator.driver.env",
    ),
    Rule(ANYWHERE, r"failed to initialize NVML: unknown error|nvml\.Init: unknown error", LOST_ACCESS),
    rule(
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
    rule(
        ["validator", "cuda-validator"],
        r"nvidia-smi\W+executable file not found|couldn't find libnvidia-ml",
        "runtime",
        "The validator's container was given no driver",
        f"{ITS_LOG} the toolkit's pod",
    ),
    rule(
        STARTS,
        r"device error: .*unknown device",
        "device-plugin",
        "The device plugin hands out a GPU that the driver does not know",
        "On {node}: nvidia-smi -L. If no GPU is missing, restart the device plugin",
    ),
    rule(
        STARTS,
        r"error (running|executing) (\w+ )?hook|nvidia-container-cli(\.real)?: \w+ error"
        r"|failed to create the automatic CDI",
        "runtime",
        "A hook of the container toolkit fails",
        "On {node}: nvidia-container-cli info; check what the evidence names in the toolkit's config and its CDI files",
    ),
    messages.NO_NETWORK,
    # What hands the GPUs out.
    rule(
        [*PLUGINS, "mps"],
        r"specified config \S* ?does not exist",
        "labels",
        "The node names a config that the device plugin does not have",
        "kubectl get node {node} -L nvidia.com/device-plugin.config; compare with the keys of the plugin's ConfigMap",
    ),
    rule(
        [*PLUGINS, "mps"],
        r"unable to load config|unable to validate flags|unable to parse config",
        "device-plugin",
        "The device plugin refuses its config",
        "Correct the plugin's ConfigMap or flags as the evidence says, and restart its pod on {node}",
    ),
    rule(
        PLUGINS,
        r"(error|invalid).*(has no MIG devices configured|more than one MIG device type|same migEnabled value)",
        "device-plugin",
        "The node's MIG layout does not go with the plugin's strategy",
        "On {node}: nvidia-smi -L; create instances, turn MIG off, or choose the strategy `mixed`",
    ),
    rule(
        PLUGINS,
        r"failed to create FS watcher.*too many open files",
        "device-plugin",
        "The device plugin has run out of inotify instances",
        "On {node}: sysctl fs.inotify; raise max_user_instances",
    ),
    rule(
        PLUGINS,
        r"could not register device plugin|failed to create FS watcher",
        "device-plugin",
        "The device plugin cannot reach the kubelet's socket",
        "On {node}: compare the kubelet's root folder with the hostPath that the plugin mounts",
    ),
    Rule([*PROBE, *PLUGINS], r"MPS client failed to connect|MPS server is not ready|waiting for MPS daemon", NO_MPS),
    rule(
        PROBE,
        r"fail to open shrreg",
        "device-plugin",
        "HAMi's library cannot write its cache",
        "On {node}: ls -ld /usr/local/vgpu/containers /tmp/vgpulock",
    ),
    rule(
        ["dra-nvidia"],
        r"checkpoint (failed checksum|is corrupted)",
        "device-plugin",
        "The DRA driver cannot read its checkpoint",
        "Drain {node}, and remove checkpoint.json from the driver's folder under /var/lib/kubelet/plugins",
    ),
    rule(
        ["event"],
        r"no binding pod found|device number not matched",
        "scheduler",
        "A GPU pod reached HAMi's plugin without going through its scheduler",
        "kubectl get mutatingwebhookconfigurations; then read the log of hami-scheduler",
    ),
    messages.NOT_ADMITTED,
    messages.NOT_PREPARED,
    Rule(["event", "scheduler"], r"node unregistered", UNREGISTERED),
    messages.DEAD_WEBHOOK,
    messages.NO_IMAGE,
]
RULES = [(each.pattern, each.finding) for each in TABLE]
