"""The plan on its way from the controller to a worker."""

import dataclasses
import pickle
from types import SimpleNamespace

from gpucert.config import Config
from gpucert.run.plan import Plan


def test_the_plan_can_be_pickled_while_the_clean_up_asks_whether_it_is_released(tmp_path):
    class Meanwhile:
        """Stands for the clean-up's thread, which gets its turn in the middle of the pickling."""

        def __reduce__(self):
            return bool, (plan.released,)

    blank = dict.fromkeys(each.name for each in dataclasses.fields(Plan))
    cluster = SimpleNamespace(nodes=dict.fromkeys("abc"))
    plan = Plan(
        **blank | {"access": Meanwhile(), "config": Config(), "cluster": cluster, "scratch": tmp_path, "workers": 2}
    )
    handed = pickle.loads(pickle.dumps(plan))
    assert (handed.access, handed.scratch, [handed.shard_of(each) for each in "abc"]) == (False, tmp_path, [0, 1, 0])
