"""Stream the fragment spectra of an mzML file.

lxml parses it, and pyteomics decodes its arrays. pyteomics's own reader fetches a vocabulary from
the network, and takes twice as long for a spectrum as Prosit does to predict it. The tests hold
this reader against it.
"""

import functools
import math
import zlib
from collections.abc import Iterator
from typing import IO

import numpy as np
from lxml import etree
from pyteomics.auxiliary import BinaryDataArrayTransformer, PyteomicsError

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
_DECODER = BinaryDataArrayTransformer()


def read_mzml(file: IO[bytes]) -> Iterator[Measured]:
    """Survey scans are passed over, but they count in each spectrum's `position`."""
    groups: dict[str, Terms] = {}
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
                if spectrum := _spectrum(element, position, groups):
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


def _spectrum(element: Element, position: int, groups: dict[str, Terms]) -> Measured | None:
    arrays = [*element.iter("{*}binaryDataArray")]
    encoded = [(_terms(array, groups), array.findtext("{*}binary") or "") for array in arrays]
    if arrays:
        element.remove(arrays[0].getparent())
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


def _peaks(encoded: list[tuple[Terms, str]], title: str) -> Peaks:
    found = {kind: each for each in encoded for kind in _ARRAYS if kind in each[0]}
    mz, intensity = (_array(*found.get(kind, ({}, "")), title) for kind in _ARRAYS)
    return mz, intensity


def _array(terms: Terms, text: str, title: str) -> np.ndarray:
    if not text.strip():
        return np.empty(0)
    names = (term.get("name", "") for term in terms.values())
    packing = sorted((name for name in names if "compression" in name), reverse=True)
    packing = [name for name in packing if name != "no compression"]  # zlib comes off first
    dtype = next((_TYPES[accession] for accession in terms if accession in _TYPES), "<f8")
    try:
        data = _DECODER.decode_data_array(text, None, np.uint8).tobytes()
        for name in packing:
            data = _DECODER.compression_type_map[name](data)
        return (np.frombuffer(data, dtype) if isinstance(data, bytes) else data).astype(float)
    except (KeyError, PyteomicsError) as error:
        reason = f"{title!r} uses {' and '.join(packing)}, which cannot be read"
        raise InputError(reason, fix="convert the run again with zlib alone") from error
    except (ValueError, zlib.error) as error:
        raise InputError(f"the peaks of {title!r} are damaged: {error}") from error
