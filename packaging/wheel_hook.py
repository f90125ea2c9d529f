# SPDX-License-Identifier: MIT
"""Hatchling's build hook: build the static binary, and say where its files go in the wheel."""

import os
import platform
import site
import subprocess
import sys
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface
from hatchling.builders.wheel import WheelBuilderConfig

# The binary needs no glibc, and libhangdx.so asks for no version of it. This is the oldest tag that
# both x86-64 and arm64 have, in its two spellings.
PLATFORMS = "manylinux_2_17_{0}.manylinux2014_{0}"
NEEDS = "the Debian packages in scripts/packages/build and scripts/packages/static"


def find_cuda_headers() -> list[Path]:
    """CUPTI's headers, which pyproject.toml asks pip for. `hangdx run --kernels` needs them."""
    folders = (Path(folder, "nvidia/cu13/include") for folder in sys.path + site.getsitepackages())
    return [folder for folder in folders if (folder / "cupti.h").exists()][:1]


class StaticBinaryHook(BuildHookInterface[WheelBuilderConfig]):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        build = os.environ.get("HANGDX_BUILD", "build")
        command = ["make", f"-j{os.cpu_count()}", f"BUILD={build}", "static-files"]
        command += [f"TOOLKIT_HEADERS={folder}" for folder in find_cuda_headers()]
        try:
            subprocess.run(command, cwd=self.root, check=True)
        except (OSError, subprocess.CalledProcessError) as error:
            raise SystemExit(f"cannot build hangdx: {error}\nIt needs make and {NEEDS}.") from None

        files = Path(self.root, build, "static/files")
        build_data["pure_python"] = False
        build_data["tag"] = "py3-none-" + PLATFORMS.format(platform.machine())
        # pip puts a script in bin/ as it is, so the command starts no Python.
        build_data["shared_scripts"] = {str(files / "hangdx"): "hangdx"}
        build_data["shared_data"] = {str(files / "libhangdx.so"): "lib/hangdx/libhangdx.so"}
        notices = [files / "THIRD-PARTY-NOTICES", *files.glob("common-licenses/*")]
        build_data["extra_metadata"] = {str(path): str(path.relative_to(files)) for path in notices}
