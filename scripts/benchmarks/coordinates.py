"""DeepLC and IM2Deep through gRPC, beside their makers' packages."""

import functools
import subprocess
from pathlib import Path

import numpy as np

from benchmarks.rounds import Setting, compare, rate
from ensembay import PeptideClient
from ensembay.proteomics.workload import random_peptides
from ensembay.server.private import private_server

_PACKAGES = {"DeepLC_4": "deeplc", "IM2Deep_2": "im2deep"}
_ROWS, _CHARGE = 5000, 2


def beside_their_makers(setting: Setting) -> None:
    script = Path(__file__).with_name("compomics_peer.py")
    for model, package in _PACKAGES.items():
        with (
            subprocess.Popen(
                [setting.compomics, "-I", script, package],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                text=True,
            ) as process,
            private_server([model], setting.options) as url,
            PeptideClient(url) as client,
        ):
            peer = functools.partial(_peer_rate, process, setting.scratch / "precursors.txt")
            compare(model, functools.partial(_our_rate, client, model), peer, setting.rounds)


def _peptides(seed: int) -> list[str]:
    """Every other one has its first serine phosphorylated."""
    peptides = random_peptides(_ROWS, np.random.default_rng(seed))
    return [p.decode().replace("S", "S[UNIMOD:21]", row % 2) for row, p in enumerate(peptides)]


def _our_rate(client: PeptideClient, model: str, seed: int) -> float:
    peptides = _peptides(seed)
    if model == "DeepLC_4":
        return rate(_ROWS, lambda: client.irt(peptides, model=model))
    return rate(_ROWS, lambda: client.ccs(peptides, _CHARGE, model=model))


def _peer_rate(peer: subprocess.Popen, file: Path, seed: int) -> float:
    file.write_text("\n".join(f"{peptide}/{_CHARGE}" for peptide in _peptides(seed)), "utf-8")
    print(file, file=peer.stdin, flush=True)
    if not (answer := peer.stdout.readline()):
        raise SystemExit("the peer ended; --compomics must name a Python with deeplc and im2deep")
    return float(answer)
