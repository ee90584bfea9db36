"""Installs uv into the folder given, with nothing but Python: some systems ship it without pip or venv."""

import hashlib
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.request import urlopen

PIP_URL = "https://files.pythonhosted.org/packages/b7/3f/945ef7ab14dc4f9d7f40288d2df998d1837ee0888ec3659c813487572faa/pip-25.2-py3-none-any.whl"
PIP_SHA256 = "6d67a2b4e7f14d8b31b8b52648866fa717f45a1eb70e83002f4331d07e953717"


def pip_command(scratch: Path) -> list[str]:
    if find_spec("pip"):
        return [sys.executable, "-m", "pip"]
    with urlopen(PIP_URL, timeout=120) as response:
        wheel = response.read()
    if hashlib.sha256(wheel).hexdigest() != PIP_SHA256:
        sys.exit(f"{PIP_URL} is not the expected file. Install uv yourself and run this again.")
    (scratch / "pip.whl").write_bytes(wheel)
    return [sys.executable, str(scratch / "pip.whl" / "pip")]


def main(target: str) -> int:
    print(f"Installing uv into {target}", file=sys.stderr)
    Path(target).mkdir(exist_ok=True)
    Path(target, ".gitignore").write_text("*\n")
    with TemporaryDirectory() as scratch:
        options = ["--quiet", "--upgrade", "--target", target]
        return subprocess.call([*pip_command(Path(scratch)), "install", *options, "uv"])


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
