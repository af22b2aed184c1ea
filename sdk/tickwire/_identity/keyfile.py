"""Text files that hold one secret key. Version 1 is:

    tickwire <kind> v1
    secret <64 hex digits>
    check <the first 8 hex digits of the SHA-256 of "tickwire <kind> v1 " and the 32 key bytes>

Lines that start with # are comments; spacing and letter case do not matter.

Invariants: a file appears whole or not at all, readable by its owner alone; a file with anything in
it is never replaced; and no error quotes a file's content, which may be someone's secret.
"""

import codecs
import contextlib
import hashlib
import os
import re
import stat
import sys
import time
from collections.abc import Iterator

from tickwire._checks import refusal
from tickwire._errors import ConfigError
from tickwire_transports import printable

KEY_SIZE = 32

_VERSION = 1
_READ_RETRIES = 10 if sys.platform == "win32" else 0  # a file being renamed there cannot be opened
_MAX_FILE_SIZE = 16 << 10
_HEADER = re.compile(r"tickwire ([a-z][a-z -]{0,30}?) v([0-9]{1,6})(?: |$)")
_BODY = re.compile(r"secret([0-9a-f]{64})check([0-9a-f]{8})")

KeyPath = str | os.PathLike[str]


def read_key(path: KeyPath, kind: str) -> bytes:
    """The key in the file. `kind` is a lower-case label, such as "identity".

    Raises:
        ConfigError: The file is missing, unreadable, damaged, newer or of another kind.
    """
    name = _file_name(path, kind)
    with _as_config_error("read", name, kind):
        return _parse(_read(name), name, kind)


def write_key(path: KeyPath, kind: str, key: bytes) -> None:
    """Store the key, making folders as needed. Storing the same key again changes nothing.

    Raises:
        ConfigError: The file cannot be written, or already holds something else.
    """
    name = _file_name(path, kind)
    with _as_config_error("write", name, kind):
        empty = os.path.exists(name) and not _read(name)
        if empty or not os.path.exists(name):
            _create(name, _format(kind, key), replace=empty)
        if _parse(_read(name), name, kind) != key:
            raise ConfigError(
                f"{_title(name, kind)} already holds another key, which would be lost. "
                "Delete the file first, or choose another path."
            )


def read_or_create_key(path: KeyPath, kind: str) -> bytes:
    """The key in the file, which is made with a random one if it is missing.

    Processes that make it at the same moment all get the same key. Raises `ConfigError`.
    """
    name = _file_name(path, kind)
    if not os.path.exists(name):
        with _as_config_error("write", name, kind):
            _create(name, _format(kind, os.urandom(KEY_SIZE)), replace=False)
    with _as_config_error("read", name, kind):
        return _parse(_read(name), name, kind)


def _file_name(path: object, kind: str) -> str:
    name = os.fspath(path) if isinstance(path, os.PathLike) else path
    if not isinstance(name, str) or not name.strip() or "\0" in name:
        raise refusal(f"The {kind} file", "a path", path)
    if "\n" in name.strip():
        raise ConfigError(f"The {kind} file must be given by its path, not by its content.")
    return os.path.expanduser(name)


def _title(name: str, kind: str) -> str:
    return f"The {kind} file '{printable(name)}'"


@contextlib.contextmanager
def _as_config_error(verb: str, name: str, kind: str) -> Iterator[None]:
    try:
        yield
    except (OSError, UnicodeEncodeError) as error:
        cause = getattr(error, "strerror", None) or error
        raise ConfigError(f"Cannot {verb} the {kind} file '{printable(name)}': {cause}.") from error


def _checksum(kind: str, key: bytes) -> str:
    return hashlib.sha256(f"tickwire {kind} v{_VERSION} ".encode() + key).hexdigest()[:8]


def _format(kind: str, key: bytes) -> bytes:
    return (
        "# Keep this file secret, and keep a backup of it.\n"
        f"tickwire {kind} v{_VERSION}\n"
        f"secret {key.hex()}\n"
        f"check {_checksum(kind, key)}\n"
    ).encode()


def _normalize(content: bytes) -> str:
    """The file's words, in lower case and one space apart, however an editor has saved it."""
    if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        encoding = "utf-16"
    elif b"\0" in content[:2]:
        encoding = "utf-16-be" if content[0] == 0 else "utf-16-le"
    else:
        encoding = "utf-8"
    text = re.sub("[\ufeff\u200b\x1a]", "", content.decode(encoding, "replace"))
    lines = [line for line in text.splitlines() if not line.lstrip().startswith("#")]
    return " ".join(" ".join(lines).lower().split())


def _parse(content: bytes, name: str, kind: str) -> bytes:
    title = _title(name, kind)
    remedy = "Restore it from a backup, or delete it to start again with a new key."
    words = _normalize(content)
    if not words:
        raise ConfigError(f"{title} is empty. {remedy}")
    header = _HEADER.match(words)
    if header is None:
        raise ConfigError(
            f"{title} is damaged, or is some other file: it does not start with "
            f"'tickwire {kind} v{_VERSION}'. Check the path, or restore it from a backup."
        )
    if header[1] != kind:
        raise ConfigError(f"{title} is a tickwire {header[1]} file instead. Check the path.")
    version = int(header[2])
    if version > _VERSION:
        raise ConfigError(
            f"{title} has format version {version}, from a newer tickwire; this one reads "
            f"version {_VERSION}. Upgrade tickwire."
        )
    body = _BODY.fullmatch(words[header.end() :].replace(" ", ""))
    if body is None or version != _VERSION:
        raise ConfigError(f"{title} is damaged: it is cut short or has been edited. {remedy}")
    key = bytes.fromhex(body[1])
    if body[2] != _checksum(kind, key):
        raise ConfigError(f"{title} is damaged: its checksum does not match. {remedy}")
    return key


def _read(name: str) -> bytes:
    if not stat.S_ISREG(os.stat(name).st_mode):  # opening a pipe would block
        raise OSError("it is a folder or a device, not a file")
    for _ in range(_READ_RETRIES):
        with contextlib.suppress(PermissionError), open(name, "rb") as file:
            return file.read(_MAX_FILE_SIZE)
        time.sleep(0.02)
    with open(name, "rb") as file:
        return file.read(_MAX_FILE_SIZE)


def _create(name: str, content: bytes, *, replace: bool) -> None:
    """Make the file. Without `replace`, one that has appeared meanwhile is left as it is."""
    if not os.path.basename(name):
        raise OSError("the path names a folder, not a file")
    name = os.path.realpath(name)
    folder = os.path.dirname(name)
    os.makedirs(folder, mode=0o700, exist_ok=True)
    temporary = os.path.join(folder, f".tickwire-{os.urandom(8).hex()}.tmp")
    try:
        with open(temporary, "xb", opener=_owner_only) as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        if replace:
            os.replace(temporary, name)
        else:
            with contextlib.suppress(FileExistsError):
                _publish(temporary, name)
    finally:
        with contextlib.suppress(OSError):
            os.unlink(temporary)
    with contextlib.suppress(OSError):  # Windows cannot open a folder, and need not
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def _publish(temporary: str, name: str) -> None:
    """Give the temporary file its name in one step, or raise FileExistsError if that is taken."""
    if sys.platform == "win32":
        os.rename(temporary, name)  # which never replaces a file there
        return
    import fcntl

    try:
        os.link(temporary, name)
    except FileExistsError:
        raise
    except OSError:  # no hard links, as on FAT: take turns, as renaming would replace the file
        folder = os.open(os.path.dirname(name), os.O_RDONLY)
        try:
            with contextlib.suppress(OSError):  # some network volumes have no locks either
                fcntl.flock(folder, fcntl.LOCK_EX)
            if os.path.exists(name):
                raise FileExistsError(name) from None
            os.rename(temporary, name)
        finally:
            os.close(folder)


def _owner_only(name: str, flags: int) -> int:
    return os.open(name, flags, 0o600)
