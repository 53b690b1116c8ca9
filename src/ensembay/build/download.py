"""Download a file once, and let it appear under its name only if its checksum is right."""

import hashlib
import http.client
import logging
import os
import urllib.error
import urllib.request
from pathlib import Path

from filelock import FileLock

from ensembay.base.progress import transferring
from ensembay.errors import WeightsUnavailableError

_log = logging.getLogger(__name__)

_TIMEOUT_S = 20
_CHUNK_BYTES = 1 << 18


def has_checksum(path: Path, checksum: str) -> bool:
    """`checksum` is written as `md5:HEX` or `sha256:HEX`."""
    algorithm, _, expected = checksum.partition(":")
    return hashlib.new(algorithm, path.read_bytes(), usedforsecurity=False).hexdigest() == expected


def download(url: str, checksum: str, target: Path, announcement: str = "") -> None:
    """Make sure that `target` holds the file, or raise an error that gives the cause alone.

    Processes that want the same file wait for the first. `announcement` is logged if a transfer
    starts.
    """
    target.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(target.with_name(f".{target.name}.lock")):
        if target.exists() and has_checksum(target, checksum):
            return
        if os.environ.get("ENSEMBAY_OFFLINE", "0") not in ("", "0"):
            raise WeightsUnavailableError("ENSEMBAY_OFFLINE is set")
        partial = target.with_name(f".{target.name}.partial")
        try:
            _transfer(url, partial, announcement)
            if not has_checksum(partial, checksum):
                is_page = partial.read_bytes().lstrip().startswith(b"<")
                raise WeightsUnavailableError(
                    "the server sent a web page instead" if is_page else "its checksum is wrong"
                )
            partial.replace(target)
        except (OSError, http.client.HTTPException) as error:
            raise WeightsUnavailableError(_cause(error)) from error
        finally:
            partial.unlink(missing_ok=True)


def _transfer(url: str, path: Path, announcement: str) -> None:
    request = urllib.request.Request(url, headers={"User-Agent": "ensembay"})
    with urllib.request.urlopen(request, timeout=_TIMEOUT_S) as response, path.open("wb") as file:
        if announcement:
            _log.info("%s", announcement)
        size = response.length
        with transferring("downloading", size) as advance:
            while chunk := response.read(_CHUNK_BYTES):
                advance(file.write(chunk))
        if size and file.tell() < size:
            raise WeightsUnavailableError(f"cut off after {file.tell()} of {size} bytes")


def _cause(error: Exception) -> str:
    if isinstance(error, urllib.error.HTTPError):
        return f"HTTP {error.code} {error.reason}"
    reason = getattr(error, "reason", error)
    return getattr(reason, "strerror", None) or str(reason)
