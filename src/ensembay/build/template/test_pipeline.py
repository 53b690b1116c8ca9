"""Start the real Triton on this folder, and call it: python test_pipeline.py, or pytest."""

import unittest
from pathlib import Path

from client import lengths

import ensembay


class ReaderTest(unittest.TestCase):
    def test_it_counts_words_and_refuses_an_empty_text(self) -> None:
        here = Path(__file__).parent
        with ensembay.local_server(source=here) as url, ensembay.Connection(url) as server:
            self.assertEqual(lengths(server, ["one two", "three"]), [2, 1])
            with self.assertRaisesRegex(ensembay.InputError, "row 1: the text is empty"):
                lengths(server, ["one", " "])


if __name__ == "__main__":
    unittest.main()
