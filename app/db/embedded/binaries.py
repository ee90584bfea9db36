"""Installs conda-forge's PostgreSQL and pgvector into a cache that all data folders share."""

import asyncio
import os
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

from filelock import FileLock
from platformdirs import site_cache_path, user_cache_path

from app.db.embedded.errors import EmbeddedDatabaseError

MAJOR_VERSION = 18
PACKAGES = [f"postgresql {MAJOR_VERSION}.*", "pgvector >=0.8"]


def installed_binaries() -> Path:
    """The folder that holds `postgres` and its tools, downloaded on first use."""
    # Root runs PostgreSQL as another user, to whom root's home is closed.
    cache = site_cache_path("revell") if os.geteuid() == 0 else user_cache_path("revell")
    prefix = cache / f"postgresql-{MAJOR_VERSION}"
    if not (prefix / "complete").exists():
        umask = os.umask(0o022)
        try:
            _install_once(prefix)
        finally:
            os.umask(umask)
    return prefix / "bin"


def _install_once(prefix: Path) -> None:
    prefix.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{prefix}.lock"):
        if (prefix / "complete").exists():
            return
        print(f"Downloading PostgreSQL {MAJOR_VERSION} and pgvector into {prefix}", file=sys.stderr)
        shutil.rmtree(prefix, ignore_errors=True)
        # In a thread, because the caller may be inside an event loop of its own.
        with TemporaryDirectory(dir=prefix.parent) as downloads, ThreadPoolExecutor(1) as thread:
            thread.submit(asyncio.run, _install(prefix, Path(downloads))).result()
        (prefix / "complete").touch()


async def _install(prefix: Path, downloads: Path) -> None:
    import rattler
    from rattler.exceptions import GatewayError, InstallerError, SolverError

    try:
        records = await rattler.solve(
            ["conda-forge"],
            PACKAGES,
            gateway=rattler.Gateway(cache_dir=downloads / "index"),
            virtual_packages=rattler.VirtualPackage.detect(),
        )
        await rattler.install(records, prefix, cache_dir=downloads / "packages")
    except (GatewayError, InstallerError, SolverError) as error:
        raise EmbeddedDatabaseError(
            f"PostgreSQL could not be installed from conda-forge: {error}. Try again, or set "
            "REVELL_DATABASE_URL to a server of your own, or REVELL_POSTGRES_BIN to installed programs."
        ) from error
