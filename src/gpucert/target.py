"""The cluster that a command works on."""

import argparse
import contextlib
from collections.abc import Callable, Iterator

from gpucert.errors import BadUsage, GpucertError
from gpucert.kube.access import Access
from gpucert.kube.client import Api, ApiError, NotRenewed

FIRST_CONTACT_SECONDS = 5


def validate(options: argparse.Namespace) -> None:
    named = [flag for flag in ("kubeconfig", "context") if getattr(options, flag)][:1]
    if len(chosen := named + [flag for flag in ("sandbox", "kind") if getattr(options, flag)]) > 1:
        raise BadUsage(f"--{chosen[0]} and --{chosen[1]} name different clusters; give one of them")
    if (options.scenario or options.fault) and not options.sandbox:
        raise BadUsage("--scenario and --fault describe the sandbox; add --sandbox")
    if options.disruptive and len(set(options.node)) != 1:
        raise BadUsage("--disruptive needs exactly one --node")
    if options.kind and options.dry_run:
        raise BadUsage("--dry-run creates nothing, and --kind must create a cluster")


@contextlib.contextmanager
def opened(options: argparse.Namespace, say: Callable[[str], None]) -> Iterator[Access]:
    """Start the sandbox or a kind cluster only if asked to. A cluster that cannot be reached is never replaced."""
    if options.sandbox:
        from gpucert.sandbox import Sandbox, scenario

        with Sandbox(scenario.load(options.scenario, options.fault), say) as sandbox:
            yield Access.find(sandbox.kubeconfig)
    elif options.kind:
        from gpucert.sandbox import kind

        with kind.cluster(say) as kubeconfig:
            yield Access.find(kubeconfig)
    else:
        yield Access.find(options.kubeconfig, options.context)


@contextlib.contextmanager
def connected(access: Access, patience: float) -> Iterator[Api]:
    """A client that has had an answer. An API error that escapes the block becomes one clear message."""
    api = Api(access, patience)
    try:
        api.with_patience(min(patience, FIRST_CONTACT_SECONDS)).get("/api")
        yield api
    except ApiError as error:
        who = f"the context '{access.context}'" if access.context else "this pod"
        if (error.unauthenticated or "system:anonymous" in str(error)) and not isinstance(error, NotRenewed):
            raise GpucertError(
                f"{api.server} refused the credentials of {who}; they may have expired: log in again"
            ) from None
        if error.denied and "cannot impersonate" in str(error):
            raise GpucertError(f"{error}; the kubeconfig asks for that, in the user of {who}") from None
        if error.denied:
            raise GpucertError(f"{error}; manifests/rbac/ has the roles that gpucert needs") from None
        raise GpucertError(str(error) if api.server in str(error) else f"{api.server}: {error}") from None
