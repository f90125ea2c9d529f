# SPDX-License-Identifier: MIT
"""Faults that outlive a rank, and the counters of network ports, on a made-up host."""

import os
import signal

from harness import hangdx_json, wait_until
from rig import FAULTY_RANK, GpuJob, needs_root, snapshot
from simulated import needs_device
from test_standing import history, show, watching

pytestmark = [needs_device, needs_root]

OFF_THE_BUS = "79, pid='<unknown>', name=<unknown>, GPU has fallen off the bus."


def test_rank_that_died_after_its_gpu_fell_off_the_bus_gets_the_xid():
    with GpuJob() as job:
        job.log_xid(7, OFF_THE_BUS, time_s=0.001)  # before the job
        job.hang("endless_kernel").log_xid(FAULTY_RANK, OFF_THE_BUS)
        os.kill(job.pid_of(FAULTY_RANK), signal.SIGKILL)
        report = snapshot(job)
    assert (report["verdict"]["cause"], report["verdict"]["culprits"]) == ("gpu_fault", [2])
    assert "GPU 0000:12:00" in report["text"] and "Xid 79" in report["text"]
    assert "OOM" not in report["text"] and "0000:17:00" not in report["text"]


def test_watch_knows_which_of_two_failed_gpus_a_dead_rank_had():
    with GpuJob() as job, watching(job, "--no-probes"):
        wait_until(lambda: len(history(job)) > 1, "two samples")
        for gpu in (7, FAULTY_RANK):
            job.log_xid(gpu, OFF_THE_BUS)
        os.kill(job.pid_of(FAULTY_RANK), signal.SIGKILL)
        incident = wait_until(lambda: history(job, "--incidents"), "the incident")[0]
        verdict = show(job, incident)["verdict"]
    assert (verdict["cause"], verdict["culprits"]) == ("gpu_fault", [FAULTY_RANK])
    assert "its GPU 0000:12:00" in verdict["summary"]


def test_watch_names_the_port_whose_errors_rose_before_it_looked():
    with GpuJob() as job:
        for adapter in range(job.ranks):
            job.set_port(adapter, "hw_counters/local_ack_timeout_err", 500)
        with watching(job, "--no-probes"):
            wait_until(lambda: len(history(job)) > 1, "two samples")
            job.set_port(1, "hw_counters/local_ack_timeout_err", 507)
            seen = len(history(job))
            wait_until(lambda: len(history(job)) > seen + 1, "two more")
            job.hang("cut_fabric")
            incident = wait_until(lambda: history(job, "--incidents"), "the incident")[0]
        report = str(show(job, incident)["verdict"])
    assert "port mlx5_1:1" in report and "as the job stopped" in report
    assert "port mlx5_0:1" not in report


def test_efa_adapter_is_found_and_its_counters_stand_out():
    counters = {
        "tx_bytes": 1000,
        "rx_bytes": 234,
        "rx_drops": 1,
        "retrans_timeout_events": 20,
        "unresponsive_remote_events": 300,
    }
    with GpuJob() as job:
        job.write_class(f"infiniband_verbs/uverbs{FAULTY_RANK}/ibdev", "rdmap16s27")
        job.write_class("infiniband/rdmap16s27/ports/1/state", "4: ACTIVE")
        for name, value in counters.items():
            job.write_class(f"infiniband/rdmap16s27/ports/1/hw_counters/{name}", value)
        report = snapshot(job.hang("cut_fabric"))
        seen = hangdx_json("show", "--rank", FAULTY_RANK, report["capture"], expect=None)
    (port,) = seen["processes"][0]["gpu"]["ports"]
    assert {"rdmap16s27:1", 1234, 321} <= set(port.values())
    assert "port rdmap16s27:1 on " in report["text"] and "counted 321 errors" in report["text"]
