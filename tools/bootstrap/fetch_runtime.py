"""Takes a CUDA runtime and its licence out of NVIDIA's wheel.

Usage: fetch_runtime.py REQUIREMENT MACHINE LIBRARY LICENCE. If pip cannot get the wheel, both files
are left empty, and the variants for that runtime are unsupported.
"""

import re
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

requirement, machine, library, licence = sys.argv[1:]
with tempfile.TemporaryDirectory() as folder:
    pip = [sys.executable, "-m", "pip", "download", "--quiet", "--disable-pip-version-check"]
    platforms = [f"--platform=manylinux{tag}_{machine}" for tag in ("2014", "_2_17")]
    subprocess.call([*pip, "--retries=1", "--no-deps", *platforms, "--dest", folder, requirement])
    for out, pattern in ((library, r"/libcudart\.so\."), (licence, r"(?i)/license[^/]*$")):
        Path(out).write_bytes(b"")
        for wheel in map(zipfile.ZipFile, Path(folder).glob("*.whl")):
            Path(out).write_bytes(
                wheel.read(next(filter(re.compile(pattern).search, wheel.namelist())))
            )
if not Path(library).stat().st_size:
    print(f"warning: no {requirement}; delete {library} to try again", file=sys.stderr)
