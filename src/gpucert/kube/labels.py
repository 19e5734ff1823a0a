"""The labels and annotations that gpucert puts on what it creates."""

RUN = "gpucert.io/run"
"""The id of the run that made an object. Clean-up goes by this label alone."""

SIMULATED = "gpucert.io/simulated"
"""On a node whose GPUs are stand-ins. Only reports read it."""

CLAIMED_NODES = "gpucert.io/nodes"
TICKET = "gpucert.io/ticket"
UNDO = "gpucert.io/undo"

DEPLOY_PLUGIN = "nvidia.com/gpu.deploy.device-plugin"
PLUGIN_CONFIG = "nvidia.com/device-plugin.config"
DRILLED = (DEPLOY_PLUGIN, PLUGIN_CONFIG)
"""The only labels of a node that gpucert ever changes."""


def of_run(run_id: str) -> dict[str, str]:
    return {"app.kubernetes.io/managed-by": "gpucert", RUN: run_id}
