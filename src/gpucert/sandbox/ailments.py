"""Where each part of a stack gets stuck on a machine, in the states and words of public incident reports."""

from dataclasses import dataclass

from gpucert.sandbox.injection import NO_HANDLER, NVML_ERRORS, start_error
from gpucert.sandbox.model import Machine
from gpucert.sandbox.stacks import Part

_NO_NVML = (
    "error starting plugins: error creating plugin manager: unable to create plugin manager: "
    "nvml init failed: ERROR_LIBRARY_NOT_FOUND"
)
_NO_HOST_ENGINE = (
    'level=ERROR msg="Failed to connect to remote hostengine" address=nvidia-dcgm:5555 '
    'error="error connecting to nv-hostengine: Host engine connection invalid/disconnected"'
)
_NO_FABRIC = "Failed to allocate device vector A (error code system not yet initialized)!"


@dataclass(frozen=True)
class Stuck:
    container: str
    reason: str | None = None
    """Why the container is waiting. With None it runs, and neither ends nor turns Ready."""
    message: str = ""
    last_error: str = ""
    """Of a start that failed."""
    log: str = ""
    event: tuple[str, str] | None = None


def ailment(machine: Machine, part: Part, *, restarted: bool) -> Stuck | None:
    first = (*part.inits, part.container)[0]
    # The toolkit adds the handler, and waits for the driver before it does.
    never_configured = machine.driver_image == "missing" and part.namespace == "gpu-operator"
    if part.through_toolkit and (machine.runtime == "no-handler" or never_configured):
        reason = "PodInitializing" if part.inits else "ContainerCreating"
        return Stuck(first, reason, event=("FailedCreatePodSandBox", NO_HANDLER.format("nvidia")))
    if part.namespace == "gpu-operator" and (stuck := _in_the_chain(machine, part)):
        return stuck
    crashes = {
        "plugin": _NO_NVML if machine.plugin != "running" or (restarted and machine.latent == "plugin-start") else "",
        "exporter": _NO_HOST_ENGINE if machine.metrics == "no-host-engine" else "",
        "intel": "Error: failed to start the kubelet plugin" if machine.intel == "driver-down" else "",
    }
    if log := crashes.get(part.job):
        return Stuck(part.container, "CrashLoopBackOff", log=log)
    if part.job == "validator" and restarted and machine.latent == "validator-start":
        return Stuck("plugin-validation", "CrashLoopBackOff", log="GPU resources are not discovered by the node")
    return None


def _in_the_chain(machine: Machine, part: Part) -> Stuck | None:
    """Each of the operator's pods waits in an init container for the file that the step below it writes."""
    no_driver = machine.driver_image == "missing" or machine.kernel_module == "missing"
    if part.job == "driver":
        if machine.driver_image == "missing":
            said = f'rpc error: code = NotFound desc = failed to pull and unpack image "{part.image}": not found'
            event = ("Failed", f'Failed to pull image "{part.image}": {said}')
            return Stuck(part.container, "ImagePullBackOff", f'Back-off pulling image "{part.image}"', event=event)
        return Stuck(part.container) if no_driver else None
    if no_driver and "driver-validation" in part.inits:
        return Stuck("driver-validation", log="failed to validate the driver, retrying after 5 seconds")
    if part.job == "toolkit":
        return None
    if part.job == "cuda-validator":
        return Stuck("cuda-validation", "CrashLoopBackOff", log=_NO_FABRIC)
    if part.job != "validator":
        waits = no_driver or machine.kernel_module == "mismatched" or not machine.validation_markers
        return Stuck("toolkit-validation", log="waiting for nvidia container stack to be setup") if waits else None
    if machine.kernel_module == "mismatched":
        return Stuck("toolkit-validation", "CrashLoopBackOff", last_error=start_error(NVML_ERRORS["mismatched"]))
    if machine.kernel_module == "no-library":
        return Stuck("cuda-validation", "RunContainerError", start_error(NVML_ERRORS["no-library"]))
    if machine.kernel_module == "no-fabric-manager":
        return Stuck("cuda-validation", log="pod nvidia-cuda-validator is curently in Pending phase")
    return None
