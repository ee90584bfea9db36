"""Put Revell into a host, or take it out. Every edit is worked out before any file is written."""

import shutil
from collections.abc import Callable
from functools import partial
from pathlib import Path

from app.cli.hosts.catalog import Host
from app.cli.hosts.changes import Change
from app.cli.hosts.config_file import ConfigFile, Document, as_text
from app.cli.hosts.connection import Connection
from app.cli.hosts.places import replace_file, state_folder


def install(host: Host, connection: Connection) -> list[Path]:
    """Returns the settings files that changed."""
    edits = _edits(host, Change.apply)
    install_own_files(host, connection)
    return _save(edits)


def install_own_files(host: Host, connection: Connection) -> None:
    connection.save_in(state_folder(host.name))
    if host.plugin_folder:
        for name, content in host.plugin_files.items():
            replace_file(host.plugin_folder / name, content, 0o644)


def uninstall(host: Host) -> list[Path]:
    changed = _save(_edits(host, Change.undo))
    uninstall_own_files(host)
    return changed


def uninstall_own_files(host: Host) -> None:
    for folder in (host.plugin_folder, state_folder(host.name)):
        if folder and folder.exists():
            shutil.rmtree(folder)


def settings_to_merge(host: Host) -> dict[Path, str]:
    """What an install adds to each file, for someone who edits them by hand."""
    documents: dict[Path, Document] = {}
    for change in host.changes:
        change.apply(documents.setdefault(change.file, {}))
    return {path: as_text(path, document) for path, document in documents.items()}


def missing_from(host: Host) -> list[str]:
    """What an install would add or bring up to date."""
    files = _files(host)
    missing = [
        f"{change.address} in {change.file}"
        for change in host.changes
        if not change.is_in(files[change.file].document)
    ]
    if folder := host.plugin_folder:
        for name, content in host.plugin_files.items():
            if not (folder / name).is_file() or (folder / name).read_bytes() != content:
                missing.append(str(folder / name))
    return missing


def _files(host: Host) -> dict[Path, ConfigFile]:
    return {path: ConfigFile(path) for path in dict.fromkeys(change.file for change in host.changes)}


def _edits(host: Host, edit: Callable[[Change, Document], None]) -> dict[ConfigFile, str]:
    files = _files(host)
    for change in host.changes:
        files[change.file].edit(partial(edit, change))
    return {file: text for file in files.values() if (text := file.edited_text()) is not None}


def _save(edits: dict[ConfigFile, str]) -> list[Path]:
    for file, text in edits.items():
        file.save(text)
    return [file.path for file in edits]
