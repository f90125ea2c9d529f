# SPDX-License-Identifier: MIT
"""A real Kubernetes of one node, in private namespaces. It changes nothing on the host.

The tests start and stop their own. To keep one between runs, with the tests' Python and as root:

    export HANGDX_CLUSTER=/var/tmp/cluster     # a folder that does not exist yet
    cluster.py start
    cluster.py run kubectl get pods -A         # any command, on the node
    cluster.py load [IMAGE]                    # make the image again from $HANGDX
    cluster.py stop
"""

import contextlib
import json
import os
import random
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import images

HERE = Path(__file__).resolve().parent
HANGDX = Path(os.environ.get("HANGDX", HERE.parents[1] / "build/hangdx"))
USER_CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"))
CACHE = Path(os.environ.get("HANGDX_CACHE", USER_CACHE / "hangdx"))
PROGRAMS = CACHE / "kubernetes/conda/bin"
PACKAGES = CACHE / "packages"
BUSYBOX = PACKAGES / "busybox-static/bin/busybox"
HANGDX_IMAGE = "localhost/hangdx:test"
NODE = "node1"
PATIENCE_S = 240


def why_unavailable():
    if os.geteuid():
        return "a Kubernetes node needs root"
    if not Path("/sys/fs/cgroup/memory").is_dir():
        return "the node is kept apart from the host only under cgroup v1, and this host has v2"
    if not (PROGRAMS / "kubelet").exists() or not BUSYBOX.exists():
        return "Kubernetes is not installed: run scripts/install-kubernetes"
    return None


def unpacked(*folders):
    listed = (HERE.parents[1] / "scripts/packages/kubernetes").read_text().split()
    names = [word.removeprefix("unpack:") for word in listed if word.startswith("unpack:")]
    paths = [
        path for name in names for folder in folders for path in PACKAGES.glob(f"{name}/{folder}")
    ]
    return ":".join(map(str, paths))


class Cluster:
    def __init__(self, folder):
        self.folder = Path(folder).resolve()
        self.env = {
            "PATH": f"{HANGDX.parent}:{PROGRAMS}:{unpacked('usr/*bin')}:/usr/sbin:/usr/bin",
            "LD_LIBRARY_PATH": unpacked("usr/lib/*-linux-gnu"),
            "KUBECONFIG": str(self.folder / "kubeconfig"),
            "HOME": str(self.folder),
        }

    def start(self):
        self.folder.mkdir()
        try:
            self.start_node()
            self.wait(lambda: self.succeeds("ctr", "version"), "containerd")
            for name, image in images.others(BUSYBOX).items():
                self.load(f"localhost/{name}:test", **image)
            self.load_hangdx()
            ready = ["kubectl", "wait", "--for=condition=Ready", f"node/{NODE}", "--timeout=5s"]
            self.wait(lambda: self.succeeds(*ready), "the node")
        except BaseException:
            for log in self.folder.glob("*.log"):
                print(log.name, log.read_text()[-1000:], sep="\n", file=sys.stderr)
            self.stop()
            raise

    def start_node(self):
        # Below the cgroups that we are in, so that their limits still hold.
        cgroups = []
        for line in Path("/proc/self/cgroup").read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            parent = Path(
                "/sys/fs/cgroup", controllers.removeprefix("name=") or "unified", path[1:]
            )
            if parent.is_dir():
                cgroups.append(Path(tempfile.mkdtemp(prefix="hangdx-node-", dir=parent)))
                (self.folder / "cgroups").write_text("\n".join(map(str, cgroups)))
            if controllers == "cpuset":
                for name in ("cpuset.cpus", "cpuset.mems"):
                    (cgroups[-1] / name).write_text((parent / name).read_text())

        def join_cgroups():
            for cgroup in cgroups:
                (cgroup / "cgroup.procs").write_text("0")

        command = ["unshare", "--fork", "--kill-child", "--pid", "--mount-proc", "--net", "--uts"]
        command += ["--ipc", "--cgroup", "bash", shutil.copy(HERE / "node", self.folder)]
        with open(self.folder / "node.log", "w") as log:
            unshare = subprocess.Popen(
                [*command, self.folder, PACKAGES],
                env=self.env,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                preexec_fn=join_cgroups,
                start_new_session=True,
            )
        children = Path(f"/proc/{unshare.pid}/task/{unshare.pid}/children")
        (self.folder / "pid").write_text(self.wait(children.read_text, "the node's PID 1"))
        self.wait((self.folder / "kubelet.yaml").exists, "the node's namespaces")

    def pid(self):
        """Of the node's PID 1, or None if it has ended."""
        with contextlib.suppress(FileNotFoundError):
            pid = int((self.folder / "pid").read_text())
            if bytes(self.folder / "node") in Path(f"/proc/{pid}/cmdline").read_bytes():
                return pid
        return None

    def stop(self):
        """The end of PID 1 is the end of the node's processes, mounts and network."""
        if pid := self.pid():
            os.kill(pid, signal.SIGKILL)

        def is_removed(cgroup):
            for folder, _, _ in os.walk(cgroup, topdown=False):
                with contextlib.suppress(OSError):
                    os.rmdir(folder)
            return not os.path.exists(cgroup)

        cgroups = (self.folder / "cgroups").read_text().splitlines()
        self.wait(lambda: all(map(is_removed, cgroups)), "the node's processes to end")
        shutil.rmtree(self.folder)

    def command(self, *words):
        """What runs `words` on the node, given `self.env`."""
        pid = self.pid()
        assert pid, f"no cluster is running in {self.folder}"
        enter = ["nsenter", f"--target={pid}", "--mount", "--net", "--pid", "--uts", "--ipc"]
        return [*enter, f"--wdns={os.getcwd()}", *map(str, words)]

    def run(self, *words, expect=0, input="", env=None, timeout=PATIENCE_S):
        """Run a command on the node. `expect` is its exit code, or None for any."""
        run = subprocess.run(
            self.command(*words),
            env=self.env | (env or {}),
            input=input,
            capture_output=True,
            text=True,
            timeout=timeout,
        )
        assert expect in (None, run.returncode), (
            f"{words} gave {run.returncode}\n{run.stdout}{run.stderr}"
        )
        return run

    def succeeds(self, *words):
        return self.run(*words, expect=None).returncode == 0

    def kubectl(self, *words, **options):
        return self.run("kubectl", *words, **options).stdout

    def helm(self, *words, **options):
        return self.run("helm", *words, **options).stdout

    def get(self, *words):
        return json.loads(self.kubectl("get", *words, "--output=json"))

    def apply(self, *objects, namespace=None):
        """Each object is a dictionary, or YAML."""
        texts = [item if isinstance(item, str) else json.dumps(item) for item in objects]
        flags = [f"--namespace={namespace}"] if namespace else []
        self.kubectl("apply", *flags, "--filename=-", input="---\n" + "\n---\n".join(texts))

    def wait(self, condition, what, timeout=PATIENCE_S):
        """Give the first true result of `condition`."""
        deadline = time.monotonic() + timeout
        while not (result := condition()):
            assert time.monotonic() < deadline, f"gave up waiting for {what}"
            time.sleep(0.5)
        return result

    def load(self, name, **image):
        with tempfile.NamedTemporaryFile(dir=self.folder) as archive:
            images.write(archive.name, name, **image)
            self.run("ctr", "--namespace=k8s.io", "images", "import", archive.name)

    def load_hangdx(self, name=HANGDX_IMAGE, binary=HANGDX):
        self.load(name, **images.hangdx(binary, BUSYBOX))

    def add_namespace(self, name):
        self.apply({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})
        account = ["kubectl", "get", "serviceaccount/default", f"--namespace={name}"]
        self.wait(lambda: self.succeeds(*account), f"the account of {name}")

    def start_job(self, name, namespace="default", wait=True, **options):
        """Start hanging_job(), in which rank 1 is at fault. Give its pods, in order of rank."""
        self.add_namespace(namespace)
        self.apply(*hanging_job(name, **options), namespace=namespace)
        return self.wait_for_hang(name, namespace) if wait else None

    def wait_for_hang(self, name, namespace="default"):
        flags = [f"--namespace={namespace}", f"--selector=job-name={name}"]

        def hangs():
            logs = self.kubectl("logs", *flags, "--container=trainer", expect=None)
            return logs.count("hanging") == 2

        try:
            self.wait(hangs, f"the ranks of {name}")
        except AssertionError as error:
            said = self.kubectl("describe", "pods", *flags)
            said += self.kubectl("logs", *flags, "--all-containers", expect=None)
            raise AssertionError(f"{error}\n{said}") from None
        return sorted(pod["metadata"]["name"] for pod in self.get("pods", *flags)["items"])


def python_pod(program, image="job", env=None, **container):
    """The `spec` of a pod whose PID 1 is the tests' Python, running the text `program`."""
    folders = ["/usr/lib", "/usr/lib64", sys.prefix]
    folders += [sys.base_prefix] if sys.base_prefix != "/usr" else []
    volumes = {f"node{i}": path for i, path in enumerate(folders) if os.path.isdir(path)}
    trainer = {
        "name": "trainer",
        "image": f"localhost/{image}:test",
        "command": [sys.executable, "-c", program],
        "env": [{"name": name, "value": value} for name, value in (env or {}).items()],
        "volumeMounts": [
            {"name": name, "mountPath": path, "readOnly": True} for name, path in volumes.items()
        ],
    }
    return {
        "restartPolicy": "Never",
        "terminationGracePeriodSeconds": 0,
        "containers": [trainer | container],
        "volumes": [{"name": name, "hostPath": {"path": path}} for name, path in volumes.items()],
    }


def hanging_job(name, host_network=False, labels=None, env=None, **options):
    """A headless Service, and an Indexed Job of two pods that run hang.py."""
    settings = {"WORLD_SIZE": "2", "GLOO_SOCKET_IFNAME": "eth0", "OMP_NUM_THREADS": "1"}
    settings["MASTER_ADDR"] = NODE if host_network else f"{name}-0.{name}"
    settings["MASTER_PORT"] = str(random.randrange(20000, 30000) if host_network else 29500)
    pod = python_pod((HERE / "hang.py").read_text(), env=settings | (env or {}), **options)
    index = {"fieldPath": "metadata.annotations['batch.kubernetes.io/job-completion-index']"}
    pod["containers"][0]["env"].append({"name": "RANK", "valueFrom": {"fieldRef": index}})
    pod |= {"subdomain": name, "hostNetwork": host_network, "dnsPolicy": "ClusterFirstWithHostNet"}
    service = {
        "clusterIP": "None",
        "publishNotReadyAddresses": True,
        "selector": {"job-name": name},
    }
    job = {"completionMode": "Indexed", "completions": 2, "parallelism": 2, "backoffLimit": 0}
    job["template"] = {"metadata": {"labels": labels or {}}, "spec": pod}
    return [
        {"apiVersion": "v1", "kind": "Service", "metadata": {"name": name}, "spec": service},
        {"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": name}, "spec": job},
    ]


def main(verb=None, *words):
    if verb not in ("start", "run", "load", "stop") or "HANGDX_CLUSTER" not in os.environ:
        sys.exit(__doc__)
    if why := why_unavailable():
        sys.exit(why)
    cluster = Cluster(os.environ["HANGDX_CLUSTER"])
    if verb == "run":
        os.execvpe("nsenter", cluster.command(*words), cluster.env)
    {"start": cluster.start, "load": cluster.load_hangdx, "stop": cluster.stop}[verb](*words)


if __name__ == "__main__":
    main(*sys.argv[1:])
