"""Finding a cluster and its credentials, the way kubectl does."""

import contextlib
import copy
import os
import re
import threading
import time
from dataclasses import dataclass
from pathlib import Path

import yaml
from kubernetes import config
from kubernetes.client import Configuration

from gpucert.errors import BadUsage, GpucertError, suggest

REFRESH_SECONDS = 1


@dataclass(frozen=True)
class Access:
    """Where a cluster's credentials are. With no files, they are those of the pod that this process runs in."""

    files: tuple[str, ...] = ()
    context: str | None = None

    @classmethod
    def find(cls, kubeconfig: str | Path | None = None, context: str | None = None) -> "Access":
        if kubeconfig:
            wanted = [str(kubeconfig)]
        else:
            wanted = (os.environ.get("KUBECONFIG") or "~/.kube/config").split(os.pathsep)
        paths = [Path(each).expanduser().absolute() for each in wanted if each]
        documents = {str(path): document for path in paths if path.exists() and (document := _read(path))}
        if not documents:
            if not kubeconfig and not context and "KUBERNETES_SERVICE_HOST" in os.environ:
                return cls()
            raise GpucertError(
                f"no kubeconfig at {', '.join(wanted)} (missing or empty). "
                "Name one with --kubeconfig, or try gpucert without a cluster: gpucert run --sandbox"
            )
        # Of several files, kubectl takes the first current context and the Python client the last.
        current = next((each["current-context"] for each in documents.values() if each.get("current-context")), None)
        if not (chosen := context or current):
            raise BadUsage(f"{', '.join(documents)}: no current context is set; name one with --context")
        return cls(tuple(documents), str(chosen))

    def configuration(self) -> Configuration:
        result = Configuration()
        try:
            if not self.files:
                config.load_incluster_config(result)
                return _shareable(result)
            files = os.pathsep.join(self.files)
            known = [each["name"] for each in config.kube_config.KubeConfigMerger(files).config.value["contexts"]]
            if self.context not in known:
                raise BadUsage(f"{files} has no context '{self.context}'; {suggest(str(self.context), known)}")
            config.load_kube_config(files, self.context, result, persist_config=False)
        except (config.ConfigException, OSError, ValueError, TypeError, KeyError, AttributeError) as error:
            # The client quotes whole entries of the file, credentials included.
            reason = re.sub(r"\{.*", "...", str(error), flags=re.DOTALL)
            raise GpucertError(f"cannot use {', '.join(self.files) or 'the pod credentials'}: {reason}") from None
        return _shareable(result)


def _shareable(configuration: Configuration) -> Configuration:
    """Have one thread at a time see to the token, and not before each request.

    Left alone, the client would start a credential plugin in every thread at once. It also reads the whole environment
    each time, and raises KeyError when pytest removes its variable meanwhile.
    """
    if not (refresh := configuration.refresh_api_key_hook):
        return configuration
    twin, lock, due = copy.copy(configuration), threading.Lock(), 0.0  # `refresh` replaces the hook of what it is given

    def seldom(_: Configuration) -> None:
        nonlocal due
        with lock, contextlib.suppress(KeyError):  # a token is renewed minutes early, so the next request may do it
            if time.monotonic() >= due:
                refresh(twin)
                configuration.api_key, due = twin.api_key, time.monotonic() + REFRESH_SECONDS

    configuration.refresh_api_key_hook = seldom
    return configuration


def _read(path: Path) -> dict[str, object]:
    try:
        document = yaml.safe_load(path.read_bytes()) or {}
    except OSError as error:
        raise GpucertError(f"cannot read the kubeconfig {path}: {error.strerror}") from None
    except yaml.YAMLError as error:  # its text quotes the line, which may hold a token
        mark = getattr(error, "problem_mark", None)
        raise GpucertError(
            f"the kubeconfig {path} is not valid YAML" + (f" (line {mark.line + 1})" if mark else "")
        ) from None
    if not isinstance(document, dict):
        raise GpucertError(f"{path} is not a kubeconfig")
    return document
