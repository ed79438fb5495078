"""Holders on the interpreter that runs the tests. The `pythons` tier has all the others."""

import unittest

import holder_checks


class Holders(holder_checks.HolderChecks, unittest.TestCase):
    pass
