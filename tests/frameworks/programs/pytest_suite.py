"""Tests for the pytest plugin to judge. Those that it must fail have "leaks" in their names."""

import unittest

import pytest
import torch

kept = []


def tensor(mib=1):
    return torch.empty(mib << 20, dtype=torch.uint8, device="cuda")  # LEAK


@pytest.fixture(scope="module")
def shared():
    return tensor(50)


@pytest.fixture
def fresh():
    return tensor(5)


def test_first_use_of_a_library():
    square = torch.ones(64, 64, device="cuda")
    assert (square @ square).shape == (64, 64)
    assert torch.cuda.memory_allocated() > 1 << 20


def test_fixtures(shared, fresh):
    assert len(shared) > len(fresh)


@pytest.mark.parametrize("mib", [2, 3])
def test_leaks(mib):
    kept.append(tensor(mib))


def test_cycle():
    cycle = [tensor()]
    cycle.append(cycle)


@pytest.mark.gpuleak_allow
def test_allowed():
    kept.append(tensor())


@pytest.mark.xfail
def test_expected_failure():
    assert len(tensor()) == 0


class Old(unittest.TestCase):
    def setUp(self):
        self.weights = tensor()

    def test_attribute(self):
        self.assertEqual(len(self.weights), 1 << 20)


def test_leaks_while_the_shared_fixture_is_freed(shared):
    kept.append(tensor(4))
