"""Run by each system's own Python: use ensembay as a user does, in the current folder.

    user_session.py NAME...

Each NAME is a function below. Whatever it writes under `out/` is compared between the systems.
"""

import json
import subprocess
import sys
import tempfile
import urllib.request
from pathlib import Path

ENSEMBAY = [sys.executable, "-m", "ensembay"]
WEIGHTS = ["--weights", "weights"]
PROSIT = ["--model", "Prosit_2023_intensity_timsTOF", *WEIGHTS]
YOLO = ["--yolo", "yolov5n", *WEIGHTS]
OUT = Path("out")


def ensembay(*arguments, save=None, status=0):
    # Wine's desktop process may inherit a pipe, which then never ends.
    with tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as err:
        ended = subprocess.call([*ENSEMBAY, *arguments], stdout=out, stderr=err)
        out.seek(0)
        err.seek(0)
        printed, said = out.read(), err.read().decode()  # this fails if it is not UTF-8
    assert ended == status and "Traceback" not in said, said + printed.decode()
    if save:
        (OUT / save).write_bytes(printed)
    return said


def demo():
    ensembay("demo", "-o", "out/demo", *YOLO)


def library():
    ensembay("library", "protéines.fasta", "-o", "out/library.tsv", *PROSIT)


def formats():
    for name in ("library.msp", "library.parquet"):
        ensembay("predict", "peptides.csv", "-o", f"out/{name}")
    ensembay("plot", "LGGNEQVTR/2", "-o", "out/spectrum.svg")


def rescore():
    run = "search.pin", "--spectra", "search.mgf", "--tolerance", "0.5Da"
    ensembay("rescore", *run, "-o", "out/rescored.pin", "--report", "report.html")
    assert b"\r" not in Path("report.html").read_bytes()
    ensembay("calibrate", *run, "--save", "out/calibration.json", "-o", "out/calibration.png")


def photos():
    more = "--draw", "out/drawn", "--labels", "out/labels"
    ensembay("detect", "写真", "-o", "out/photos.jsonl", *more, *YOLO)


def video():
    ensembay("detect", "clip.mp4", "--draw", "out/clip", *YOLO, save="video.jsonl")


def own_pipeline():
    ensembay("new", "mine")
    ensembay("check", "mine")
    ensembay("build", "mine", "-o", "out/built")
    ensembay("build", "mine", "-o", "out/built")  # it replaces the first
    ensembay("trace", "mine", "--input", "document=één twee drie")
    subprocess.run([sys.executable, "mine/test_pipeline.py"], check=True, capture_output=True)


def web():
    """Ask for the page and the three jobs, then stop the server."""
    command = [*ENSEMBAY, "web", "--no-browser", "--port", "8080", *YOLO]
    command += ["--models", "starter_intensity,starter_irt,yolov5_detect"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as server:
        try:
            assert b"The page is at" in server.stdout.readline()
            with _request("page/main.js") as script:
                assert script.headers.get_content_type() == "text/javascript"
            peptides = {"peptides": [{"sequence": "ACM(ox)DEK", "charge": 2}]}
            answers = {
                "page.html": _request(""),
                "spectra.json": _request("api/spectra", json.dumps(peptides).encode()),
                "detect.json": _upload("api/detect", "image", Path("写真/Zidane.jpg")),
                "library.tsv": _upload("api/library", "table", Path("peptides.csv"), skip="true"),
            }
            for name, answer in answers.items():
                with answer:
                    (OUT / f"web-{name}").write_bytes(answer.read())
        finally:
            server.terminate()


def windows_habits():
    """Check what only Windows does: no shell expansion, locked files, and no server."""
    ensembay("detect", "写真/*.jpg", "-o", "wild.jsonl", *YOLO)
    assert len(Path("wild.jsonl").read_bytes().splitlines()) == 2
    with Path("wild.jsonl").open("rb") as held:
        said = ensembay("detect", "写真", "-o", "wild.jsonl", *YOLO, status=1)
        assert "open in another program" in said and len(held.readlines()) == 2
    (kept,) = Path().glob("new-*-wild.jsonl")
    assert kept.name in said and len(kept.read_bytes().splitlines()) == 3

    assert "use Docker" in ensembay("serve", status=1)
    ensembay("doctor", "--device", "cpu")

    # The scratch file of a killed job is removed by the next job, but not while it is in use.
    script = "import pathlib, sys; from ensembay.base.files import atomic_file\n"
    script += "with atomic_file(pathlib.Path('killed/a.tsv')): print(flush=True); sys.stdin.read()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script], **pipes) as job:
        job.stdout.readline()
        ensembay("plot", "LGGNEQVTR/2", "-o", "killed/b.png")
        assert list(Path("killed").glob(".a.tsv.*.pending"))
        job.kill()
    ensembay("plot", "LGGNEQVTR/2", "-o", "killed/b.png")
    assert [path.name for path in Path("killed").iterdir()] == ["b.png"]
    assert not list(Path(tempfile.gettempdir()).glob("*ensembay*"))


def _request(route, body=None, headers=()):
    request = urllib.request.Request(f"http://127.0.0.1:8080/{route}", body, dict(headers))
    return urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=120)


def _upload(route, field, file, **fields):
    parts = {f'"{field}"; filename="{file.name}"': file.read_bytes()}
    parts |= {f'"{name}"': value.encode() for name, value in fields.items()}
    head = b"--BOUNDARY\r\nContent-Disposition: form-data; name=%b\r\n\r\n%b\r\n"
    body = b"".join(head % (name.encode(), content) for name, content in parts.items())
    kind = {"Content-Type": "multipart/form-data; boundary=BOUNDARY"}
    return _request(route, body + b"--BOUNDARY--\r\n", kind)


if __name__ == "__main__":
    OUT.mkdir(exist_ok=True)
    for name in sys.argv[1:]:
        globals()[name]()
