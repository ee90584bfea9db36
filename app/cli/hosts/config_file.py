"""A host's settings file, edited in memory and written back in the style it had."""

import io
import json
import re
from collections.abc import Callable, Iterator, MutableMapping
from contextlib import contextmanager
from difflib import SequenceMatcher
from pathlib import Path
from stat import S_IMODE
from typing import Any

import json5
import tomlkit
from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError
from tomlkit.exceptions import TOMLKitError

from app.cli.hosts.places import replace_file

Document = MutableMapping[str, Any]
Writer = Callable[[Document], str]


class ConfigError(Exception):
    pass


class ConfigFile:
    def __init__(self, path: Path) -> None:
        self.path = path
        content = path.read_bytes() if path.exists() else b""
        self._line_end = "\r\n" if b"\r\n" in content else "\n"
        with self._naming_the_file():
            self._original = re.sub("\r\n?", "\n", content.decode("utf-8-sig"))
            self.document, self._write = _reader_for(path)(self._original)
            if not isinstance(self.document, MutableMapping):
                raise ValueError("it does not hold a table of settings.")
            self._intended = _unshared(self.document)

    def edit(self, change: Callable[[Document], None]) -> None:
        change(self.document)
        change(self._intended)

    def edited_text(self) -> str | None:
        """None if there is nothing to write."""
        read = _reader_for(self.path)
        with self._naming_the_file():
            if self.document == read(self._original)[0]:
                return None
            text = _with_lost_comments(self._write(self.document), self._original).rstrip("\n") + "\n"
            # Some layouts defeat the writers: a table added among TOML's dotted keys swallows the next ones,
            # and a change under a YAML anchor shows wherever the anchor is used.
            if _unshared(read(text)[0]) != self._intended:
                raise ValueError("in its layout, an edit would change other settings.")
        return text.replace("\n", self._line_end)

    @contextmanager
    def _naming_the_file(self) -> Iterator[None]:
        try:
            yield
        except (ValueError, RecursionError, YAMLError, TOMLKitError) as error:
            raise ConfigError(f"{self.path} cannot be edited safely: {error}") from error

    def save(self, text: str) -> None:
        target = self.path.resolve()  # A link into someone's dotfiles stays a link.
        mode = S_IMODE(target.stat().st_mode) if target.exists() else 0o600
        # JSON may hold half of a surrogate pair; this writes it back as the escape that it was.
        replace_file(target, text.encode(errors="backslashreplace"), mode)


def as_text(path: Path, settings: Document) -> str:
    """The settings in the syntax of that file."""
    return _reader_for(path)("")[1](settings)


def _unshared(value: Any) -> Any:
    """A copy in which no two settings are the same object."""
    if isinstance(value, MutableMapping):
        return {key: _unshared(each) for key, each in value.items()}
    return [_unshared(each) for each in value] if isinstance(value, list) else value


def _with_lost_comments(text: str, original: str) -> str:
    """Parsers hang a comment on the setting above it, and drop it when that goes or there is none."""
    old, new = original.split("\n"), text.split("\n")
    kept = {line.strip() for line in new}
    lost = {line for line in old if line.lstrip().startswith("#") and line.strip() not in kept}
    if not lost:
        return text
    lines = []
    for _, old_start, old_end, start, end in SequenceMatcher(None, old, new).get_opcodes():
        lines += [line for line in old[old_start:old_end] if line in lost] + new[start:end]
    return "\n".join(lines)


def _reader_for(path: Path) -> Callable[[str], tuple[Any, Writer]]:
    return {".toml": _read_toml, ".yaml": _read_yaml}.get(path.suffix, _read_json)


def _read_json(text: str) -> tuple[Any, Writer]:
    try:
        document = json.loads(text if text.strip() else "{}")
    except json.JSONDecodeError:
        return json5.loads(text), _refuse_to_write_json5
    first_indent = re.search(r"^[ \t]+", text, re.MULTILINE)
    indent = first_indent[0] if first_indent else "  "
    return document, lambda edited: json.dumps(edited, indent=indent, ensure_ascii=False) + "\n"


def _refuse_to_write_json5(document: Document) -> str:
    raise ValueError("it has comments or other JSON5 syntax, which an edit would lose.")


def _read_toml(text: str) -> tuple[Any, Writer]:
    return tomlkit.parse(text), tomlkit.dumps


def _read_yaml(text: str) -> tuple[Any, Writer]:
    yaml = YAML()
    yaml.preserve_quotes = True
    yaml.width = 4096
    if re.search(r"^( *)[^\s#].*:\n\1 +- ", text, re.MULTILINE):
        yaml.indent(sequence=4, offset=2)
    document = yaml.load(text)

    def write(edited: Document) -> str:
        stream = io.StringIO()
        yaml.dump(edited, stream)
        return stream.getvalue()

    return {} if document is None else document, write
