"""What depends most on the processor, and is quick enough for CI."""

import borrowed


def load_tests(_loader, _tests, _pattern):
    return borrowed.suite(is_core=True)
