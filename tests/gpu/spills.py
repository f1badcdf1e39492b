import re
import shutil
import subprocess
import tempfile
from pathlib import Path

from aotc.targets.gpu import amd


def spilling(program):
    """The kernels that keep anything in scratch memory. For PTX that takes `ptxas`, if it is here."""
    code, target = program.code_object.read_bytes(), program.target
    if target.vendor == "AMD":
        resources = amd.resources(code)
        assert resources.keys() == set(program.gpu_kernels)
        return [name for name, kernel in resources.items() if kernel.scratch_bytes]
    if not shutil.which("ptxas"):
        return []
    chip = "sm_75" if target.name == "sm_70" else target.name  # CUDA 13 compiles for nothing older
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "all.ptx").write_bytes(code.rstrip(b"\0"))
        done = subprocess.run(
            ["ptxas", "-v", f"-arch={chip}", "all.ptx"], cwd=folder, capture_output=True, text=True
        )
    assert done.returncode == 0, done.stderr
    frames = dict(re.findall(r"Function properties for (\w+)\s+(\d+) bytes stack frame", done.stderr))
    assert frames.keys() == set(program.gpu_kernels)
    return [name for name, size in frames.items() if size != "0"]
