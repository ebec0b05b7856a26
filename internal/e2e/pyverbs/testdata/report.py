"""Runs rdma-core's suite from ./tests, with its usual options, and prints "RESULT<tab>outcome<tab>test" for each test."""
import os
import random
import sys
import unittest

sys.path[:0] = [os.getcwd(), os.path.abspath("tests")]
from args_parser import parser

parser.parse_args()
import tests


class Result(unittest.TextTestResult):
    def startTest(self, test: unittest.TestCase) -> None:
        random.seed(test.id())  # the suite draws its flags and sizes, and skips what the adapter then refuses
        super().startTest(test)

    def stopTest(self, test: unittest.TestCase) -> None:
        super().stopTest(test)
        outcome = "pass"
        for name, entries in ("skip", self.skipped), ("fail", self.failures + self.errors):
            if any(getattr(entry, "test_case", entry) is test for entry, _ in entries):
                outcome = name
        print("RESULT", outcome, test.id().removeprefix("tests."), sep="\t", flush=True)


unittest.main(module=tests, testRunner=unittest.TextTestRunner(resultclass=Result, verbosity=2))
