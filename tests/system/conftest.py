# SPDX-License-Identifier: MIT
"""Fixtures that several files of tests use."""

import pytest
from unwinding import build


@pytest.fixture(scope="session")
def states(tmp_path_factory):
    """The program of unwind/native_states.c."""
    return build("native_states.c", tmp_path_factory.mktemp("states") / "states", "-ldl")
