"""A file for `--checks` with every way for a check to end. A test's name starts with the outcome that it must get."""

import functools
import os
import sys
import unittest
from pathlib import Path
from unittest import mock

import numpy
import pytest

from gpucert.checks import OWN, OWN_CHECK_FAILS, EachGpu, Suite, warn
from gpucert.model.outcomes import Problem, Unavailable, Untested
from gpucert.probes.probe import probe

with Path("imports").open("a") as log:
    print(os.getpid(), file=log)

pytestmark = pytest.mark.whole_file


class Unspeakable(Exception):
    def __str__(self):
        raise ValueError


def throw(error):
    raise error


def passing():
    def test(node):
        assert node.cards

    return test


RAISERS = {
    "skip": ("not_applicable", lambda: pytest.skip("said so")),
    "importorskip": ("not_applicable", lambda: pytest.importorskip("absent_module", reason="said so")),
    "skiptest": ("not_applicable", lambda: throw(unittest.SkipTest("said so"))),
    "fail": ("failed", lambda: pytest.fail("said so")),
    "xfail": ("failed", lambda: pytest.xfail("said so")),
    "exit": ("error", lambda: pytest.exit("said so", returncode=0)),
    "sys_exit": ("error", lambda: sys.exit(0)),
    "interrupt": ("error", lambda: throw(KeyboardInterrupt())),
    "generator_exit": ("error", lambda: throw(GeneratorExit())),
    "group": ("error", lambda: throw(BaseExceptionGroup("two", [pytest.skip.Exception("a"), SystemExit()]))),
    "unspeakable": ("error", lambda: throw(Unspeakable())),
    "bare_problem": ("error", lambda: throw(Problem("said so"))),
}


def declare(kind, outcome, end):
    """A test for each place from which this can be raised."""

    def add(place, test, outcome=outcome):
        globals()[f"test_{outcome}_{kind}_in_{place}"] = test

    def through_probe(place, body, **keys):
        body.__name__ = name = f"{kind}_{place}"
        globals()[name] = probe(**keys)(body)
        add(place, pytest.mark.usefixtures(name)(passing()))

    def through_fixture(place, body, outcome=outcome):
        name = f"{kind}_{place}"
        globals()[name] = pytest.fixture(name=name)(body)
        add(place, pytest.mark.usefixtures(name)(passing()), outcome)

    def teardown():
        yield
        end()

    def subtest(node, subtests):
        with subtests.test():
            end()

    after_a_pass = "passed" if outcome == "not_applicable" else outcome
    add("test", lambda gpu: end())
    add("cluster_test", lambda: end())
    add("subtest", subtest, after_a_pass)
    through_probe("probe", lambda bench: end())
    through_probe("demand", lambda bench: None, demand=lambda *_: end())
    through_probe("wants", lambda bench: None, wants=lambda _: end())
    through_fixture("fixture", lambda: end())
    through_fixture("teardown", teardown, after_a_pass)
    through_fixture("finalizer", lambda request: request.addfinalizer(end), after_a_pass)
    method = f"test_{outcome}_{kind}_in_unittest"
    globals()[f"Case_{kind}"] = type(kind, (unittest.TestCase,), {method: lambda self: end()})
    if kind != "interrupt":  # before the run has begun, that is the user's Ctrl-C
        check = OWN.check(f"{outcome}_{kind}_in_applies", OWN_CHECK_FAILS, applies=lambda _: end())
        add("applies", check(passing()))
        suite = Suite("own", 500, profiles=[], joins=lambda _: end())
        add("joins", suite.check(f"{outcome}_{kind}_in_joins", OWN_CHECK_FAILS)(passing()))


for kind, (outcome, end) in RAISERS.items():
    declare(kind, outcome, end)


@pytest.fixture
def skips_afterwards():
    yield
    pytest.skip("too late")


def test_untested_although_its_teardown_skips(skips_afterwards):
    raise Untested("said so")


@pytest.fixture(scope="module")
def too_wide(node):
    return node


def test_error_scope_of_a_fixture(too_wide):
    pass


def test_failed_with_words_that_are_no_unicode():
    pytest.fail(os.fsdecode(b"\xff"))


# Several fixtures for each GPU


@pytest.fixture
def uuid(gpu):
    return EachGpu({each: each for each in gpu.by_uuid})


@pytest.fixture
def place(gpu):
    return EachGpu({each: number for number, each in enumerate(sorted(gpu.by_uuid))})


@pytest.fixture
def first_only(gpu):
    return EachGpu({min(gpu.by_uuid): 0})


@pytest.fixture
def short_of_one(gpu):
    return EachGpu(gpu.by_uuid, Unavailable("a third is busy"))


def test_passed_three_fixtures(gpu, uuid, vectoradd):
    assert gpu.uuid == uuid
    assert vectoradd[0].exit_code == 0


def test_failed_second_fixture(gpu, place):
    assert place != 1


def test_untested_gpu_that_the_second_lacks(gpu, first_only):
    assert first_only == 0


def test_untested_gpu_that_the_first_lacks(first_only, gpu):
    assert first_only == 0


def test_untested_gpu_that_the_second_leaves_out(gpu, short_of_one):
    assert gpu is short_of_one


# Subtests and unittest


def test_failed_subtest_of_one_gpu(place, subtests):
    for lane in (1, 2):
        with subtests.test("lanes", lane=lane):
            assert (place, lane) != (1, 1)


def test_failed_subtest_before_a_skip(subtests):
    with subtests.test():
        assert 1 == 2
    pytest.skip("the rest")


@OWN.advice("passed_advice_with_a_subtest")
def test_advice(node, subtests):
    with subtests.test():
        assert node.cards == 9


class Cards(unittest.TestCase):
    def test_passed_unittest(self):
        warn("only a remark")

    def test_failed_unittest(self):
        assert 1 == 2

    def test_failed_unittest_subtest(self):
        for number in (1, 2):
            with self.subTest(number=number):
                assert number == 2

    def test_failed_unittest_returns_false(self):
        return False

    @unittest.skip("said so")
    def test_not_applicable_unittest_skip(self):
        raise ValueError

    @unittest.expectedFailure
    def test_failed_expected_failure(self):
        assert 1 == 2

    @unittest.expectedFailure
    def test_failed_unexpected_success(self):
        pass


class BrokenSetUp(unittest.TestCase):
    def setUp(self):
        raise OSError

    def test_error_set_up(self):
        pass


class ExitingSetUpClass(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        sys.exit(0)

    def test_error_set_up_class(self):
        pass


class FailingTearDown(unittest.TestCase):
    def tearDown(self):
        assert 1 == 2

    def test_failed_tear_down_after_a_skip(self):
        self.skipTest("said so")


class Awaited(unittest.IsolatedAsyncioTestCase):
    async def test_failed_awaited(self):
        assert 1 == 2


# Marks, parameters and returned values


@pytest.mark.xfail(reason="known")
def test_failed_xfail_mark(node):
    assert node.cards == 9


@pytest.mark.xfail(reason="known")
def test_passed_xfail_mark():
    pass


@pytest.mark.xfail(reason="known", strict=True)
def test_failed_strict_xfail_mark():
    pass


@pytest.mark.xfail(reason="known", run=False)
def test_untested_xfail_mark():
    pass


@probe()
def never(bench):
    Path("never").touch()


@pytest.mark.skipif(True, reason="said so")
def test_not_applicable_skip_mark(never):
    pass


def test_passed_mark_of_the_file(request):
    assert request.node.get_closest_marker("whole_file")


@pytest.mark.parametrize("cards", [9, 2])
def test_cases(node, cards):
    assert node.cards == cards


@pytest.mark.parametrize("cards", [])
def test_not_applicable_no_case(node, cards):
    pass


@probe()
def patient(bench, tries=3, survey=None):
    return tries, len(survey.gpus)


def test_passed_defaults(patient, cards=2, *more, plan=None, **others):  # noqa: PT028
    assert (patient, plan) == ((3, cards), None)


@mock.patch("os.getlogin")
def test_passed_patched(getlogin, node):
    assert os.getlogin is getlogin


def test_failed_returns_false(gpu):
    return False


def test_failed_returns_numpy_false():
    return numpy.array([1, 0]).all()


def test_passed_returns_true():
    return True


def hidden(test):
    return functools.wraps(test)(lambda: test())


@hidden
async def test_error_hidden_coroutine():
    pass


@hidden
def test_error_hidden_generator():
    yield


class Mixin:
    def test_passed_inherited(self, cards):
        assert cards == 2


class TestOfEachNode(Mixin):
    @pytest.fixture
    def cards(self, node):
        return node.cards


class TestOfTheCluster(Mixin):
    @pytest.fixture
    def cards(self, fleet):
        return len(fleet.nodes)


# Probes that are asked for by name


def test_error_unplanned_probe(node, observe):
    observe("leaks")


def test_error_unknown_probe(node, observe):
    observe("survay")


@OWN.check("error_unknown_declared_probe", OWN_CHECK_FAILS, probe="survay")
def test_declared(node):
    pass


def test_error_probe_without_a_node(request):
    request.getfixturevalue("survey")
