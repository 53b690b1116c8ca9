"""Open a user's text file, so that whatever is wrong in it names the file."""

import csv
import gzip
import io
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, TextIO, cast

from ensembay.errors import InputError


@contextmanager
def text_file(path: Path, kind: str) -> Iterator[TextIO]:
    """UTF-8, gzipped if the name says so. `kind` is what to save the file as if it is not."""
    with binary_file(path) as file:
        try:
            yield io.TextIOWrapper(file, encoding="utf-8-sig")
        except UnicodeDecodeError as error:
            raise InputError(f"it is not UTF-8 text; save it as {kind} in UTF-8") from error


@contextmanager
def binary_file(path: Path) -> Iterator[IO[bytes]]:
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        with opener(path, "rb") as file:
            yield cast(IO[bytes], file)
    except (InputError, csv.Error, EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise InputError(f"{path}: {error}") from error
