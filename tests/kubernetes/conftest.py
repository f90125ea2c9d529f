# SPDX-License-Identifier: MIT
import os
import uuid

import pytest
from cluster import Cluster, why_unavailable


@pytest.fixture(scope="session")
def cluster():
    """The cluster that runs in $HANGDX_CLUSTER, with the images that it has, or else a new one."""
    if why := why_unavailable():
        pytest.skip(why)
    if "HANGDX_CLUSTER" in os.environ:
        yield Cluster(os.environ["HANGDX_CLUSTER"])
        return
    cluster = Cluster(f"/var/tmp/hangdx-cluster-{uuid.uuid4().hex[:8]}")
    cluster.start()
    yield cluster
    cluster.stop()
