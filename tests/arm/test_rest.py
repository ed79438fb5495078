"""The other process tests, each Python, and the rest of PyTorch's."""

import borrowed


def load_tests(_loader, _tests, _pattern):
    return borrowed.suite(is_core=False)
