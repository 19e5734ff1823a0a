"""The wait function, on a clock that the test turns; and what a pod's state means."""

import itertools

import pytest

from gpucert.kube.watch import TimedOut, wait
from gpucert.probes.pod import Pod, Stage


class NoNews:
    def clear(self):
        pass

    def wait(self, _):
        pass


def waiting(look, timeout):
    minutes = itertools.count(0, 60)
    return wait("the pull", look, timeout=timeout, news=NoNews(), state=lambda: "Pending", clock=lambda: next(minutes))


def test_wait_returns_what_it_found_after_eight_minutes():
    assert waiting(iter([None] * 8 + ["pulled"]).__next__, 1800) == "pulled"


def test_time_out_names_what_was_awaited_and_the_last_state():
    with pytest.raises(TimedOut, match="waited 120 s for the pull; last seen: Pending"):
        waiting(lambda: None, 120)


def pod(waiting=None, events=(), **status):
    state = {"waiting": waiting or {"reason": "ContainerCreating"}}
    obj = {
        "metadata": {"name": "p"},
        "spec": {"nodeName": "n", "containers": [{}]},
        "status": {"containerStatuses": [{"name": "probe", "state": state}], **status},
    }
    return Pod(obj, dict(enumerate(events)))


def pull_failure(message, count=1):
    event = {"reason": "Failed", "type": "Warning", "message": f'Failed to pull image "x": {message}', "count": count}
    return pod({"reason": "ImagePullBackOff", "message": "Back-off pulling image"}, [event])


def test_pulling_is_a_stage_of_its_own():
    pulling, pulled = (
        {"reason": "Pulling", "message": "Pulling"},
        {"reason": "Pulled", "message": "Successfully pulled"},
    )
    assert [pod(events=each).stage for each in ([], [pulling], [pulling, pulled])] == [
        Stage.STARTING,
        Stage.PULLING,
        Stage.STARTING,
    ]


@pytest.mark.parametrize(
    ("state", "outcome", "layer"),
    [
        (pull_failure("code = NotFound desc = x: not found"), "failed", "image"),
        (pull_failure("i/o timeout"), None, None),
        (pull_failure("i/o timeout", count=3), "failed", "image"),
        (pull_failure("pull QPS exceeded", count=9), None, None),
        (pod({"reason": "CreateContainerError", "message": "context deadline exceeded"}), None, None),
        (pod({"reason": "CreateContainerError", "message": "unresolvable CDI devices x"}), "failed", "runtime"),
        (pod({"reason": "RunContainerError", "message": "unsatisfied condition: cuda>=12.9"}), "untested", None),
        (pod(events=[{"reason": "FailedCreatePodSandBox", "message": "network plugin is not ready"}]), None, None),
        (pod(phase="Failed", reason="Evicted", message="The node was low on memory"), "untested", None),
        (pod(phase="Failed", reason="OutOfnvidia.com/gpu"), "untested", None),
    ],
)
def test_only_a_state_that_cannot_recover_ends_a_wait(state, outcome, layer):
    problem = state.trouble()
    assert (problem and problem.outcome, problem and problem.finding and problem.finding.layer) == (outcome, layer)
