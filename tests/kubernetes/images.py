# SPDX-License-Identifier: MIT
"""Container images made of this machine's files, so that no registry is needed."""

import hashlib
import io
import json
import os
import platform
import re
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

CPU = {"x86_64": "amd64", "aarch64": "arm64"}[platform.machine()]
PYTHON = os.path.realpath(sys.executable)
FOLDERS = {"usr/bin": 0o755, "usr/lib": 0o755, "usr/lib64": 0o755, "etc": 0o755}
FOLDERS |= {"tmp": 0o1777, "var/tmp": 0o1777}
LINKS = {"bin": "usr/bin", "lib": "usr/lib", "lib64": "usr/lib64"}
DEBIAN_PROGRAMS = ["sh", "cat", "chmod", "head", "ls", "mkdir", "mv", "rm", "sleep", "uname", "wc"]


def write(archive, name, files, links=None, **config):
    """Write an image of one layer. `files` maps a path in it to a file here."""
    layer = io.BytesIO()
    with tarfile.open(fileobj=layer, mode="w", dereference=True) as tar:
        for path, mode in FOLDERS.items():
            add(tar, path, type=tarfile.DIRTYPE, mode=mode)
        for path, source in files.items():
            tar.add(source, re.sub("^/(usr/)?(?=bin/|lib)", "usr/", str(path)).lstrip("/"))
        for path, target in (LINKS | (links or {})).items():
            add(tar, path, type=tarfile.SYMTYPE, linkname=target)
        add(tar, "etc/passwd", b"root:x:0:0::/root:/bin/sh\n")
    digest = "sha256:" + hashlib.sha256(layer.getvalue()).hexdigest()
    config = {
        "os": "linux",
        "architecture": CPU,
        "config": {"Env": ["PATH=/usr/bin"], **config},
        "rootfs": {"type": "layers", "diff_ids": [digest]},
    }
    manifest = [{"Config": "config.json", "RepoTags": [name], "Layers": ["layer.tar"]}]
    with tarfile.open(archive, "w") as tar:
        add(tar, "layer.tar", layer.getvalue())
        add(tar, "config.json", json.dumps(config).encode())
        add(tar, "manifest.json", json.dumps(manifest).encode())


def add(tar, path, content=b"", **fields):
    entry = tarfile.TarInfo(path)
    entry.size = len(content)
    for field, value in fields.items():
        setattr(entry, field, value)
    tar.addfile(entry, io.BytesIO(content))


def with_libraries(files):
    found = subprocess.run(["ldd", *files.values()], capture_output=True, text=True).stdout
    return files | {path: path for path in re.findall(r"(/\S+) \(0x", found)}


def busybox(program):
    names = subprocess.check_output([program, "--list"], text=True).split()
    links = {f"usr/bin/{name}": "busybox" for name in names if name != "busybox"}
    return {"/usr/bin/busybox": program}, links


def hangdx(binary, busybox_program):
    """What examples/deploy/Containerfile builds, with BusyBox in place of Debian's programs."""
    files, links = busybox(busybox_program)
    files |= with_libraries({"/usr/bin/hangdx": binary, "/usr/bin/curl": shutil.which("curl")})
    authorities = "/etc/ssl/certs/ca-certificates.crt"
    files[authorities] = authorities
    library = Path(binary).with_name("libhangdx.so")
    if library.exists():
        files["/usr/lib/hangdx/libhangdx.so"] = library
    return {"files": files, "links": links, "User": "65532:65532", "Entrypoint": ["hangdx"]}


def others(busybox_program):
    """The jobs' images have no hangdx. Their libraries come from the node, as volumes."""
    files, links = busybox(busybox_program)
    python = {PYTHON: PYTHON, "/usr/bin/python3": PYTHON}
    debian = {f"/usr/bin/{name}": shutil.which(name) for name in DEBIAN_PROGRAMS}
    # The same programs, with no python3 on the PATH.
    hidden = {"Env": ["PATH=/opt/bin"]}
    busybox_links = {f"opt/bin/{Path(path).name}": "/usr/bin/busybox" for path in links}
    debian_links = {f"opt/bin/{name}": f"/usr/bin/{name}" for name in DEBIAN_PROGRAMS}
    return {
        "pause": {"files": files, "links": links, "Entrypoint": ["sleep", "inf"]},
        "job": {"files": python | debian},
        "job-no-python": {"files": python | debian, "links": debian_links, **hidden},
        "job-busybox": {"files": python | files, "links": busybox_links, **hidden},
        "job-no-shell": {"files": python},
    }
