"""Change valid repositories one field at a time, and compare `check` with real Triton.

Prints each disagreement, and exits with 1 if there are any.
"""

import argparse
import itertools
import shelve
import sys
import tempfile
from collections import Counter
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

from support.judge import TAG, Judge, compared
from support.mutations import changed_repositories
from support.repositories import write

from ensembay.check.report import check


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=400)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--verdicts", help="A file that keeps Triton's verdicts between runs.")
    options = parser.parse_args()

    cases = list(itertools.islice(changed_repositories(options.seed), options.count))
    counts: Counter[str] = Counter()
    with (
        tempfile.TemporaryDirectory() as scratch,
        Judge(Path(scratch)) as judge,
        shelve.open(options.verdicts or f"{scratch}/verdicts") as verdicts,
    ):
        for index, (change, files) in enumerate(cases):
            folder = write(Path(scratch, "cases", str(index)), files)
            if (key := repr(sorted(files.items()))) not in verdicts:
                verdicts[key] = judge.refusal(folder, "main")
                verdicts.sync()
            problems = check(folder, TAG)
            counts[result := compared(verdicts[key], problems)] += 1
            if result.startswith("only"):
                print(f"{index} {change}\n    {verdicts[key] or problems[0]}", flush=True)
    print(f"{len(cases)} repositories:", ", ".join(f"{n} {name}" for name, n in counts.items()))
    return int(any(name.startswith("only") for name in counts))


if __name__ == "__main__":
    sys.exit(main())
