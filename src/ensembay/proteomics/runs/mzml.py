"""Stream the fragment spectra of an mzML file.

lxml parses it. pyteomics's reader fetches a vocabulary from the network, and takes longer for a
spectrum than Prosit does to predict it. The tests hold this reader against it.
"""

import base64
import functools
import importlib.util
import math
import zlib
from collections.abc import Callable, Iterator
from typing import IO, Any, NamedTuple

import numpy as np
from lxml import etree

from ensembay.errors import InputError
from ensembay.proteomics.inputs.cells import number
from ensembay.proteomics.inputs.xml_results import Element
from ensembay.proteomics.runs.measured import Measured, Peaks, plausible_mobility

Terms = dict[str, Element]  # cvParam elements by their accession

_LEVEL, _PROFILE, _TITLE, _TIME = "MS:1000511", "MS:1000128", "MS:1000796", "MS:1000016"
_SELECTED, _MOBILITY = "MS:1000744", "MS:1002815"
_WINDOW = "MS:1000827", "MS:1000828", "MS:1000829"  # its target, and its reach below and above
_ARRAYS = "MS:1000514", "MS:1000515"  # m/z and intensity
_TYPES = {"MS:1000521": "<f4", "MS:1000523": "<f8", "MS:1000519": "<i4", "MS:1000522": "<i8"}
_PER_MINUTE = {"UO:0000031": 1, "minute": 1, "UO:0000010": 60, "second": 60, "UO:0000028": 60_000}
_TAGS = [f"{{*}}{name}" for name in ("spectrum", "chromatogram", "offset", "mzML")]
_GROUP = "{*}referenceableParamGroup"


class _Encoding(NamedTuple):
    kind: str = ""  # one of _ARRAYS, or empty
    dtype: str = "<f8"
    packing: tuple[str, ...] = ()


Encodings = dict[tuple[str, ...], _Encoding]  # by an array's accessions


def read_mzml(file: IO[bytes]) -> Iterator[Measured]:
    """Survey scans are passed over, but they count in each spectrum's `position`."""
    groups: dict[str, Terms] = {}
    encodings: Encodings = {}
    position, is_mzml = 0, False
    events = etree.iterparse(
        file, tag=[*_TAGS, _GROUP], resolve_entities=False, no_network=True, huge_tree=True
    )
    try:
        for _, element in events:
            name = element.tag.rpartition("}")[2]
            is_mzml |= name == "mzML"
            if name == "referenceableParamGroup":
                groups[element.get("id")] = _terms(element, {})
                continue
            if name == "spectrum":
                if spectrum := _spectrum(element, position, groups, encodings):
                    yield spectrum
                position += 1
            element.clear()
            while element.getprevious() is not None and element.getparent() is not None:
                del element.getparent()[0]
    except etree.XMLSyntaxError as error:
        raise InputError(f"it is not whole XML: {error.msg}", fix="is it cut short?") from error
    if not is_mzml:
        raise InputError("it has no <mzML>, so it is no mzML file")


def _terms(element: Element, groups: dict[str, Terms]) -> Terms:
    """Where a term recurs, as with several precursors, the first holds."""
    terms = {term.get("accession"): term for term in [*element.iter("{*}cvParam")][::-1]}
    for reference in element.iter(f"{_GROUP}Ref") if groups else ():
        terms = groups.get(reference.get("ref"), {}) | terms
    return terms


def _spectrum(
    element: Element, position: int, groups: dict[str, Terms], encodings: Encodings
) -> Measured | None:
    encoded = []
    for binary in [*element.iter("{*}binary")]:
        array = binary.getparent()
        encoded.append((_encoding(_terms(array, groups), encodings), binary.text or ""))
        array.clear()
    terms = _terms(element, groups)

    def value(accession: str) -> float:
        found = number(terms[accession].get("value", "")) if accession in terms else None
        return math.nan if found is None else found

    target, below, above = map(value, _WINDOW)
    precursor_mz = value(_SELECTED) if value(_SELECTED) > 0 else target
    if value(_LEVEL) != 2 and (_LEVEL in terms or math.isnan(precursor_mz)):
        return None
    minutes = math.nan
    if value(_TIME) > 0:
        unit = terms[_TIME].get("unitAccession"), terms[_TIME].get("unitName")
        minutes = value(_TIME) / next(filter(None, map(_PER_MINUTE.get, unit)), math.nan)
    title = element.get("id", "")
    return Measured(
        title,
        position,
        functools.partial(_peaks, encoded, title),
        alias=terms[_TITLE].get("value", "") if _TITLE in terms else "",
        precursor_mz=precursor_mz,
        window=(target - below, target + above) if target > 0 and below + above > 0 else None,
        minutes=minutes,
        mobility=plausible_mobility(value(_MOBILITY)),
        is_profile=_PROFILE in terms,
    )


def _encoding(terms: Terms, known: Encodings) -> _Encoding:
    """A file has few, so each is worked out once."""
    if (key := tuple(terms)) not in known:
        names = (term.get("name", "") for term in terms.values())
        packing = (name for name in names if "compression" in name and name != "no compression")
        known[key] = _Encoding(
            next((accession for accession in terms if accession in _ARRAYS), ""),
            next((_TYPES[accession] for accession in terms if accession in _TYPES), "<f8"),
            tuple(sorted(packing, reverse=True)),  # zlib comes off first
        )
    return known[key]


def _peaks(encoded: list[tuple[_Encoding, str]], title: str) -> Peaks:
    found = {each[0].kind: each for each in encoded}
    mz, intensity = (_array(*found.get(kind, (_Encoding(), "")), title) for kind in _ARRAYS)
    if len(mz) != len(intensity):
        raise InputError(f"{title!r} has {len(mz)} m/z and {len(intensity)} intensities")
    return mz, intensity


def _array(encoding: _Encoding, text: str, title: str) -> np.ndarray:
    if not text or text.isspace():
        return np.empty(0)
    _, dtype, packing = encoding
    try:
        data: Any = base64.b64decode(text)
        for name in packing:
            data = _decompressor(name)(data)
        return (np.frombuffer(data, dtype) if isinstance(data, bytes) else data).astype(float)
    except KeyError as error:
        reason = f"{title!r} uses {' and '.join(packing)}, which cannot be read"
        fix = "run pip install pynumpress, or " * ("Numpress" in reason)
        raise InputError(reason, fix=f"{fix}convert the run again with zlib alone") from error
    except (ValueError, zlib.error) as error:
        raise InputError(f"the peaks of {title!r} are damaged: {error}") from error


@functools.cache
def _decompressor(name: str) -> Callable[[bytes], Any]:
    if name == "zlib compression":
        return zlib.decompress
    if not importlib.util.find_spec("pynumpress"):
        raise KeyError(name)
    from pyteomics.auxiliary import BinaryDataArrayTransformer  # slow to import

    return BinaryDataArrayTransformer.compression_type_map[name]
