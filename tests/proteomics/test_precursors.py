"""Test the batches that a set of precursors gives."""

import numpy as np

from ensembay.proteomics.precursors import PrecursorSet, settings_for


def test_an_energy_is_a_float_though_an_earlier_job_gave_it_as_an_integer():
    settings_for((2, 5), 37)  # its cache takes 37 and 37.0 for the same
    (found := PrecursorSet()).add("LGGNEQVTR", settings_for((2, 5), 37.0))
    (batch,) = found.batches(10)
    assert batch.energies.dtype == np.float64
