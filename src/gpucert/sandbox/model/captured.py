"""What a machine says in the very words of a real one, where the model would word it itself."""

from gpucert.common.yamlfile import Strict
from gpucert.config.values import File


class Replay(Strict):
    """Files of captured output. `gpucert.sandbox.replay` turns them into the fields of a machine."""

    status: File | None = None
    """`nvidia-smi -q -x`."""
    listing: File | None = None
    """`nvidia-smi -L`."""
    topology: File | None = None
    """`nvidia-smi topo -m`."""
    nvlinks: File | None = None
    """`nvidia-smi nvlink -s`."""
    metrics: File | None = None
    """The exporter's page."""
    node: File | None = None
    """The Node, or only its labels, as YAML or JSON."""
    plugin_log: File | None = None


class Stuck(Strict):
    """Where a pod of the GPU stack stops."""

    container: str
    reason: str | None = None
    """Why the container is waiting. With None it runs, and neither ends nor turns Ready."""
    message: str = ""
    last_error: str = ""
    """Of a start that failed."""
    log: str = ""
    event: tuple[str, str] | None = None


class ReplayGpuState(Strict):
    model: str | None = None
    """Where it differs from that of the machine's other cards."""
    bus: str | None = None
    mig_uuids: list[str] = []
    xml: str = ""
    """Its `<gpu>` element, less the MIG devices and the end tag."""
    mig_xml: list[str] = []
    nvlink_status: str = ""
    """What `nvlink -s` prints under its name."""


class ReplayMachine(Strict):
    replay: Replay | None = None
    model: str | None = None
    """The name of its cards, where that is not the name of `card`."""
    offers: dict[str, tuple[int, int]] | None = None
    """Each extended resource's capacity and allocatable. Those of other vendors have no card behind them."""
    annotations: dict[str, str] = {}
    os_image: str = "gpucert sandbox"
    smi_head: str = ""
    """The XML up to the first GPU."""
    topology: str = ""
    metrics_page: str = ""
    plugin_log: str = ""
    stuck: dict[str, Stuck] = {}
    """By the job of the pod: `driver`, `toolkit`, `validator`, `plugin`, `gfd`, `exporter` or `dra`."""
    admission_error: str = ""
    """What the device plugin answers to each allocation."""
    start_error: str = ""
    """What the runtime says of each container that has a GPU."""
    smi_error: str = ""
    cuda_error: str = ""
