"""The labels and annotations that gpucert puts on what it creates."""

from gpucert import compat

RUN = "gpucert.io/run"
"""The id of the run that made an object. Clean-up goes by this label alone."""

SIMULATED = "gpucert.io/simulated"
"""On a node whose GPUs are stand-ins. Only reports read it."""

CLAIMED_NODES = "gpucert.io/nodes"
TICKET = "gpucert.io/ticket"
UNDO = "gpucert.io/undo"


def of_run(run_id: str) -> dict[str, str]:
    return {"app.kubernetes.io/managed-by": "gpucert", RUN: run_id}


__getattr__ = compat.former_names(__name__)
