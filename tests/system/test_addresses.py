# SPDX-License-Identifier: MIT
"""Dialling the coordinator by a name that has an IPv4 address, an IPv6 address or both."""

import signal
import socket

import pytest
from sandbox import LOGIN_ADDRESS, Sandbox
from services import PORT, end

IPV6 = "2001:db8::1"  # reserved for examples by RFC 3849


@pytest.fixture(scope="module")
def sandbox():
    with Sandbox() as sandbox:
        add = ["ip", "address", "add", f"{IPV6}/64", "dev", "lo", "nodad"]
        if not socket.has_ipv6 or sandbox.login.run(*add, root=True, expect=None).returncode:
            pytest.skip("this kernel has no IPv6")
        sandbox.extend("/etc/hosts", f"{LOGIN_ADDRESS} four both\n{IPV6} six both\n")
        for role in "agent", "operator":
            sandbox.login.hangdx("keygen", "--state-dir=state", f"--{role}", "-o", role)
        yield sandbox


def route(name, key):
    return [f"--coordinator=tcp://{name}:{PORT}", f"--key={key}"]


def listen(sandbox, address):
    flags = [f"--listen=tcp://{address}:{PORT}", "--state-dir=state"]
    return sandbox.login.start(sandbox.hangdx, "coordinator", *flags)


def wait_for_agent(sandbox, name):
    def answers():
        run = sandbox.login.hangdx("nodes", "--json", *route(name, "operator"), expect=None)
        return '"login"' in run.stdout

    sandbox.wait(answers, "the agent")


@pytest.mark.parametrize("name, address", [("six", f"[{IPV6}]"), ("six", "[::]"), ("four", "[::]")])
def test_a_name_with_one_family_is_reached(sandbox, name, address):
    coordinator = listen(sandbox, address)
    agent = sandbox.login.start(sandbox.hangdx, "agent", *route(name, "agent"))
    wait_for_agent(sandbox, name)
    assert [end(agent, signal.SIGTERM), end(coordinator, signal.SIGTERM)] == [0, 0]


def test_an_agent_follows_its_coordinator_from_one_family_to_the_other(sandbox):
    agent = sandbox.login.start(sandbox.hangdx, "agent", *route("both", "agent"))
    for address in "*", f"[{IPV6}]", LOGIN_ADDRESS:
        coordinator = listen(sandbox, address)
        wait_for_agent(sandbox, "both")
        assert end(coordinator, signal.SIGTERM) == 0
    assert end(agent, signal.SIGTERM) == 0
    assert (
        "cannot connect"
        in sandbox.login.hangdx("nodes", *route("both", "operator"), expect=1).stderr
    )
