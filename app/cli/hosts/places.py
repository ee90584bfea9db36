"""Where each host keeps its settings, and where Revell keeps what it knows of that host."""

import os
import zlib
from pathlib import Path

HOMES = {
    "claude-code": ("CLAUDE_CONFIG_DIR", "~/.claude"),
    "codex": ("CODEX_HOME", "~/.codex"),
    "hermes": ("HERMES_HOME", "~/.hermes"),
    "openclaw": ("OPENCLAW_STATE_DIR", "~/.openclaw"),
}


def path_from(variable: str, default: str | Path) -> Path:
    return Path(os.environ.get(variable) or default).expanduser().absolute()


def host_home(host: str) -> Path:
    return path_from(*HOMES[host])


def state_folder(host: str) -> Path:
    """One for each profile of a host. It is apart from all settings, because people commit those."""
    root = path_from("XDG_STATE_HOME", "~/.local/state")
    return root / "revell" / "hosts" / f"{host}-{zlib.crc32(bytes(host_home(host))):08x}"


def replace_file(path: Path, content: bytes, mode: int = 0o600) -> None:
    """A reader sees the old content or the new, and the file is never more open than `mode`."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        draft.touch(0o600)
        draft.write_bytes(content)
        draft.chmod(mode)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
