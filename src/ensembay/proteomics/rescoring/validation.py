"""Let mokapot count the identifications of a .pin, without our features and with them."""

import importlib.util
import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from ensembay.base.files import whole_file
from ensembay.errors import InputError
from ensembay.proteomics.rescoring import features

if TYPE_CHECKING:
    import pandas as pd

FDR = 0.01


class Identified(NamedTuple):
    matches: int = 0
    peptides: int = 0
    failure: str = ""  # mokapot's reason, if it could not learn a score

    def __str__(self) -> str:
        counts = f"{self.matches:,} matches and {self.peptides:,} peptides"
        return f"no result ({self.failure})" if self.failure else counts


def require_mokapot() -> None:
    if not importlib.util.find_spec("mokapot"):
        raise InputError("--mokapot needs that package", fix="run pip install mokapot")


def before_and_after(pin: Path, scored: Path) -> tuple[Identified, Identified]:
    """mokapot's table of the targets, with our features, goes to `scored`."""
    table = read_table(pin)
    scored.unlink(missing_ok=True)
    ours = [name for name in table.columns if name in features.NAMES]
    return _identify(table.drop(columns=ours), None), _identify(table, scored)


def read_table(pin: Path) -> "pd.DataFrame":
    """mokapot 0.10's own reader fails with pandas 3, but it takes a DataFrame."""
    import pandas as pd

    with pin.open(encoding="utf-8") as file:
        names = next(file).rstrip().split("\t")
        rows = [line.rstrip().split("\t", len(names) - 1) for line in file]
    rows = [row for row in rows if row[0].lower() != "defaultdirection"]
    table = pd.DataFrame(rows, dtype=object).reindex(columns=range(len(names)))
    table.columns = ["SpecId", *names[1:]]
    for name in names[1:-2]:
        with suppress(ValueError):  # a column of file names
            table[name] = pd.to_numeric(table[name])
    return table


def _identify(table: "pd.DataFrame", scored: Path | None) -> Identified:
    with _quiet():
        import mokapot

        try:
            found, _ = mokapot.brew(mokapot.read_pin(table), test_fdr=FDR, rng=0)
        except (RuntimeError, ValueError) as error:
            return Identified(failure=str(error).partition("\n")[0].rstrip("."))
    if scored:
        with whole_file(scored) as partial:
            found.psms.to_csv(partial, sep="\t", index=False)
    matches, peptides = (t["mokapot q-value"].le(FDR).sum() for t in (found.psms, found.peptides))
    return Identified(int(matches), int(peptides))


@contextmanager
def _quiet() -> Iterator[None]:
    logging.getLogger("mokapot").setLevel(logging.ERROR)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        yield
