# SPDX-License-Identifier: MIT
import pytest
from tools import BUILD, VERSION, make


@pytest.fixture(scope="session")
def deb():
    make("deb")
    return next(BUILD.glob(f"hangdx_{VERSION}_*.deb"))
