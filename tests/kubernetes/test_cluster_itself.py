# SPDX-License-Identifier: MIT
"""What the other tests rely on."""

from cluster import HANGDX_IMAGE


def test_a_pod_reaches_the_api_server_by_name_with_its_account(cluster):
    cluster.add_namespace("basics")
    script = """cd /var/run/secrets/kubernetes.io/serviceaccount && hangdx --version &&
        curl -sSf --retry 30 --retry-all-errors --retry-delay 1 --cacert ca.crt \
        -H "Authorization: Bearer $(cat token)" https://kubernetes.default.svc/api"""
    flags = ["--namespace=basics", f"--image={HANGDX_IMAGE}", "--restart=Never", "--rm", "--stdin"]
    assert "APIVersions" in cluster.kubectl(
        "run", "ask", *flags, "--command", "--", "sh", "-c", script
    )
