"""A size in text needs no guard only where that text is merely shown."""

import logging

import pytest
import torch
from checks import check_program, randn
from torch import nn

import wick


def add_log(logs, key):
    logs[key] = True


def check_that(condition, message):
    """Raises unless it holds."""
    if not condition:
        raise ValueError(message)


class Journal(nn.Module):
    def log(self, logs, key):
        logs.setdefault(key, True)


class Net(nn.Module):
    def __init__(self, report):
        super().__init__()
        self.journal, self.report = Journal(), report

    def log(self, logs, key):
        add_log(logs, key)

    def debug(self, text):
        logging.getLogger(__name__).debug(text)

    def forward(self, x):
        logs = {}
        self.report(self, logs, x.size(0))
        return x + ("rows=3" in logs)


def by_a_function(net, logs, rows):
    add_log(logs, f"rows={rows}")


def by_a_method(net, logs, rows):
    key = f"rows={rows}"
    net.log(logs, key)


def by_a_submodule(net, logs, rows):
    net.journal.log(logs, f"rows={rows}")


def by_another_name(net, logs, rows):
    log = logs.setdefault
    log(f"rows={rows}")


@pytest.mark.parametrize(
    "report", [by_a_function, by_a_method, by_a_submodule, by_another_name]
)
def test_text_that_is_kept_fixes_its_size(report):
    program = wick.capture(Net(report), (torch.ones(3),))
    assert program(torch.ones(3)).tolist() == [2, 2, 2]
    with pytest.raises(wick.GuardError):
        program(torch.ones(50))


def test_text_that_is_only_shown_needs_no_guard():
    def report(net, logs, rows):
        check_that(rows >= 0, f"{rows} rows")
        net.debug(f"{rows} rows")
        logging.getLogger(__name__).info(f"{rows} rows")
        print(f"{rows} rows")

    check_program(Net(report), *randn(3, 50))
