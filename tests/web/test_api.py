"""The JSON API of `ensembay web --url`, beside the commands' own answers."""

import gzip
import http.client
import io
import json
import sys
from contextlib import ExitStack, closing

import numpy as np
import pyarrow.parquet as pq
import pytest
import requests
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from support import ensembay, run, wait_for
from support.images import BLUE, RED, deep_file, encoded, scene
from support.peptides import random_peptides
from support.servers import free_ports
from support.web import run_copied_calls, web_command

import ensembay as package
from ensembay.cli import app as cli
from ensembay.web import limits

PICTURE = encoded(scene({(64, 128): RED, (320, 32): BLUE}))
TABLE = "Peptide;Charge;Protein\nACM(ox)DEK;2;P1\nAS[Phospho]DEK;2;P2\nLGGNEQVTR;9;P3\nAAAK;3;P4\n"


@pytest.fixture(scope="module")
def scratch(tmp_path_factory):
    return tmp_path_factory.mktemp("uploads")


@pytest.fixture(scope="module")
def url(server, scratch):
    arguments = "--url", server.grpc, "--allow-host", "Lab.example"
    with web_command(*arguments, TMPDIR=str(scratch)) as (address, _):
        yield address
    assert list(scratch.iterdir()) == [], "an upload was kept"


@pytest.fixture
def post(url):
    def send(route, status=200, **request):
        reply = requests.post(f"{url}/api/{route}", **request)
        assert reply.status_code == status, reply.text
        return reply if route.startswith("library") and status == 200 else reply.json()

    return send


def command(*words):
    with pytest.raises(SystemExit) as end:
        cli.run(list(map(str, words)))
    assert not end.value.code


def opened(url, route, headers):
    """A POST whose body has yet to be sent."""
    connection = http.client.HTTPConnection(url.removeprefix("http://"), timeout=60)
    connection.putrequest("POST", route)
    for name, value in headers.items():
        connection.putheader(name, value)
    connection.endheaders()
    return closing(connection)


def test_detect_answers_like_the_command(post, server, tmp_path):
    turned = Image.Exif()
    turned[0x0112] = 6
    picture = encoded(scene({(64, 128): RED}, (640, 320)), exif=turned)
    (tmp_path / "a.png").write_bytes(picture)
    command("detect", tmp_path / "a.png", "-o", tmp_path / "a.jsonl", "--url", server.grpc)
    line = json.loads((tmp_path / "a.jsonl").read_text()) | {"image": "../<b>ä.png"}
    assert (line["width"], line["height"], len(line["detections"])) == (320, 640, 1)
    answer = post("detect", files={"image": ("../<b>ä.png", picture)})
    assert answer == line | {"model": "yolov5_detect", "notes": []}


@pytest.mark.parametrize(
    "kind",
    [
        None,
        "application/x-www-form-urlencoded",
        "application/json",
        "multipart/form-data; boundary=x",
    ],
)
def test_a_raw_body_is_an_image_whatever_it_is_called(post, kind):
    found = post("detect", data=PICTURE, headers={"Content-Type": kind})["detections"]
    assert {each["name"]: each["box"] for each in found}["red"] == [64, 128, 96, 160]


def test_each_option_of_detect_takes_effect(post):
    def names(**request):
        return [each["name"] for each in post("detect", **request)["detections"]]

    assert sorted(names(data=iter([PICTURE[:99], PICTURE[99:]]))) == ["blue", "red"]
    assert names(data=PICTURE, params={"confidence": 1}) == []
    assert names(files={"image": PICTURE}, data={"classes": "Blue"}) == ["blue"]
    wide = encoded(scene({(32, 32): RED, (544, 32): BLUE}, (1280, 640), side=128))
    tiled = post("detect?tiled=true", data=wide)
    assert tiled["model"] == "yolov5_tiled"
    assert len(names(data=wide, params={"tiled": 1, "iou": 1})) != len(tiled["detections"])


def test_what_is_guessed_or_cut_off_is_noted(post):
    assert (
        "at most 300" in post("detect", data=encoded(Image.new("RGB", (64, 64), RED)))["notes"][0]
    )
    dim = deep_file(np.arange(4096).reshape(64, 64), "PNG")
    assert "it was read so" in post("detect", data=dim)["notes"][0]


@pytest.mark.parametrize(
    ("query", "sent", "status", "words"),
    [
        ("", {}, 422, "holds no image"),
        ("", {"data": b"/etc/hostname"}, 422, "not a whole image"),
        ("", {"data": PICTURE[:200]}, 422, "damaged"),
        ("", {"files": {"file": PICTURE}}, 422, "in the field 'image'"),
        ("", {"files": [("image", PICTURE)] * 2}, 422, "exactly one file"),
        (
            "",
            {"data": encoded(scene({}), "TIFF", save_all=True, append_images=[scene({})])},
            422,
            "2 pages",
        ),
        ("conf=0.5", {"data": PICTURE}, 422, "no option 'conf'"),
        ("confidence=25", {"data": PICTURE}, 422, "confidence: Input should be less"),
        ("iou=nan", {"data": PICTURE}, 422, "iou: "),
        ("iou=1", {"files": {"image": PICTURE}, "data": {"iou": 0}}, 422, "takes one value"),
        ("classes=rde", {"data": PICTURE}, 422, "did you mean 'red'"),
        ("model=yolov5_detetc", {"data": PICTURE}, 404, "did you mean 'yolov5_detect'"),
        ("model=starter_irt", {"data": PICTURE}, 422, "not a detector"),
    ],
)
def test_a_bad_image_request_is_refused_with_its_cause(post, query, sent, status, words):
    assert words in post(f"detect?{query}", status, **sent)["error"]


def test_spectra_are_those_of_predict_and_keep_their_order(post, server):
    peptides = [
        {"sequence": "_ACM(ox)DEK_", "charge": 2},
        {"sequence": "LGGNEQVTR/3", "collision_energy": 41},
        {"sequence": "AC[+57.02]M[Oxidation]DEK", "charge": "2+"},
    ]
    answer = post("spectra", data=json.dumps({"peptides": peptides, "collision_energy": 25}))
    assert "not Prosit" in answer["notes"][0]
    with pytest.warns(UserWarning, match="not Prosit"):
        frame = package.predict(["ACM(ox)DEK", "LGGNEQVTR"], [2, 3], [25, 41], url=server.grpc)
    first, second, third = answer["spectra"]
    assert first == third
    assert first["precursor_mz"] == pytest.approx(385.1464, abs=1e-4)
    for spectrum in first, second:
        rows = frame[frame.peptide == spectrum["peptide"]]
        assert [peak["annotation"] for peak in spectrum["peaks"]] == list(rows.annotation)
        for key in "mz", "intensity":
            assert [peak[key] for peak in spectrum["peaks"]] == pytest.approx(rows[key], abs=1e-5)
        assert spectrum["irt"] == pytest.approx(rows.irt.iloc[0], abs=1e-3)


@pytest.mark.slow
def test_retention_and_mobility_come_from_the_models_that_are_served(modified_server):
    sequences = ["AS[Phospho]DEFGHIK/2", "ASDEFGHIK-[Amidated]/2"]
    asked = {"peptides": [{"sequence": each} for each in sequences], "approximate": True}
    with web_command("--url", modified_server.grpc) as (address, _):
        answer = requests.post(f"{address}/api/spectra", json=asked).json()
    assert (answer["irt_model"], answer["mobility_model"]) == ("DeepLC_4", "IM2Deep_2")
    with pytest.warns(UserWarning, match="not Prosit"):
        frame = package.predict(
            sequences[:1], approximate=True, mobility=True, url=modified_server.grpc
        )
    whole, refused = answer["spectra"]
    assert [whole["irt"], whole["mobility"]] == pytest.approx(
        [frame.irt[0], frame.mobility[0]], abs=1e-3
    )
    assert refused["irt"] is None and refused["peaks"] and "DeepLC_4: " in refused["notes"][-1]


def test_an_approximation_is_asked_for_and_marked(post):
    asked = {"peptides": [{"sequence": "AAAK/2"}, {"sequence": "AS[Phospho]DEK/2"}], "top": 2}
    refusal = post("spectra", 422, json=asked)
    assert (refusal["row"], refusal["reason"]) == (1, "S[Phospho] is not supported")
    assert "`approximate` predicts the peptide without it" in refusal["fix"]
    plain, marked = post("spectra", json=asked | {"approximate": True})["spectra"]
    assert (plain["approximate"], plain["notes"], len(plain["peaks"])) == (False, [], 2)
    assert marked["approximate"] and "saw ASDEK" in marked["notes"][0]
    assert marked["precursor_mz"] == pytest.approx(315.1126, abs=1e-3)


@pytest.mark.parametrize(
    ("peptide", "words"),
    [
        ({"sequence": "AAAK", "charge": 7}, "charge 7 is outside 1-6"),
        ({"sequence": "AAAK", "charge": True}, "not a number"),
        ({"sequence": "AAAK"}, "needs one charge"),
        ({"sequence": "AAAK/3", "charge": 2}, "two charges"),
        ({"sequence": "A" * 31, "charge": 2}, "length 31"),
        ({"sequence": "AAAK/2", "collision_energy": 0.3}, "0.3"),
        ({"sequence": "AAAK/2", "energy": 30}, "no option 'energy'"),
        ({"charge": 2}, "sequence: Field required"),
        ("AAAK/2", "dictionary"),
    ],
)
def test_a_bad_peptide_is_refused_with_its_row(post, peptide, words):
    refusal = post("spectra", 422, json={"peptides": [{"sequence": "AAAK/2"}, peptide]})
    assert refusal["row"] == 1 and words in refusal["reason"]


@pytest.mark.parametrize(
    ("route", "body", "status", "words"),
    [
        ("spectra", "{'peptides'", 422, "not JSON"),
        ("spectra", "", 422, "required"),
        ("spectra", '{"peptides": []}', 422, "at least 1"),
        ("spectra?model=x", '{"peptides": [{"sequence": "AAK/2"}]}', 422, "in the JSON body"),
        ("spectra", '{"peptides": [{"sequence": "AAK/2"}], "model": "Prosit"}', 404, "'Prosit'"),
        ("spectra", json.dumps({"peptides": [{"sequence": "AAK/2"}] * 1001}), 413, "at most 1000"),
        ("models/starter_irt/infer", '{"inputs": {}}', 422, "needs the input"),
        ("models/starter_irt/infer", '{"inputs": {"peptide_sequences": "@/x"}}', 422, "@"),
        ("models/nothing/infer", '{"inputs": {}}', 404, "'nothing'"),
        ("precursors", ">P1\nAAAK", 422, "the table: this is a FASTA file"),
        ("precursors", "AAAK\t2\t30", 422, "one peptide a line"),
        ("precursors?fixed_mod=Nothing@K", "AAAK", 422, "Nothing"),
        ("library?format=../x.tsv", "AAAK", 422, "no format"),
        ("library?skip=1", "A1AK", 422, "no peptide that can be predicted"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_request_is_refused_with_its_cause(post, route, body, status, words):
    assert words in post(route, status, data=body)["error"]


_VALUES = st.none() | st.booleans() | st.integers() | st.floats() | st.text("ACK[]()/+2.ox\ud800é")
_KEYS = st.sampled_from(["sequence", "charge", "collision_energy", "\ud800"])
_OPTIONS = st.sampled_from(["model", "top", "min_intensity", "fixed_mod", "approximate"])


@settings(max_examples=80)
@given(st.dictionaries(_KEYS, _VALUES), st.dictionaries(_OPTIONS, _VALUES, max_size=1))
def test_no_json_is_an_internal_error(url, peptide, options):
    body = json.dumps({"peptides": [{"sequence": "AAK", "charge": 2} | peptide], **options})
    assert requests.post(f"{url}/api/spectra", body).status_code in (200, 404, 422)


def test_a_table_lists_its_precursors_and_its_skipped_rows(post):
    listing = post("precursors", files={"table": ("a.csv.gz", gzip.compress(TABLE.encode()))})
    assert listing == post("precursors", data=TABLE)
    assert [(each["peptide"], each["proteins"]) for each in listing["precursors"]] == [
        ("AC[UNIMOD:4]M[UNIMOD:35]DEK", "P1"),
        ("AAAK", "P4"),
    ]
    assert [each["line"] for each in listing["skipped"]] == [3, 4]
    assert "charge 9" in listing["skipped"][1]["reason"]
    assert "no amino acid" in post("precursors", data="PEPT1DE\n")["skipped"][0]["reason"]


@pytest.mark.parametrize("ending", ["tsv", "msp", "alphabase.tsv"])
def test_a_library_is_the_commands_file(post, server, tmp_path, ending):
    (table := tmp_path / "in.csv").write_text(TABLE)
    output = tmp_path / f"library.{ending}"
    command(
        "predict", table, "-o", output, "--collision-energy=27", "--top=5", "--url", server.grpc
    )
    sent = {"files": {"table": ("in.csv", TABLE)}, "data": {"collision_energy": 27, "top": 5}}
    assert post(f"library?format={ending}", 422, **sent)["row"] == 3
    reply = post(f"library?format={ending}&skip=true", **sent)
    assert reply.content == output.read_bytes()
    assert json.loads(reply.headers["Ensembay-Notes"])[0].startswith("Skipped 2 rows")


def test_one_peptides_library_has_the_commands_last_bit(post, server, tmp_path):
    for peptide in random_peptides(4):
        (table := tmp_path / "in.txt").write_text(peptide)
        command("predict", table, "-o", tmp_path / "library.parquet", "--url", server.grpc)
        sent = pq.read_table(io.BytesIO(post("library?format=parquet", data=peptide).content))
        assert sent.equals(pq.read_table(tmp_path / "library.parquet"))


@pytest.mark.parametrize(
    ("fixture", "pipelines"),
    [
        ("server", {"starter_intensity_triton", "simple_yolov5_ensemble", "yolov5_tiled"}),
        ("modified_server", {"DeepLC_4", "IM2Deep_2"}),
        ("real_server", {"Prosit_2023_intensity_timsTOF", "yolov5_detect"}),
    ],
)
def test_every_call_to_copy_runs_in_an_empty_folder(request, fixture, pipelines, tmp_path):
    assert run_copied_calls(request.getfixturevalue(fixture).grpc, tmp_path) >= pipelines


def test_a_starter_points_to_the_prosit_that_is_served_beside_it(real_server):
    body = {"model": "starter_intensity", "peptides": [{"sequence": "LGGNEQVTR/2"}]}
    with web_command("--url", real_server.grpc) as (address, _):
        (note,) = requests.post(f"{address}/api/spectra", json=body).json()["notes"]
    assert note.endswith("Choose Prosit_2023_intensity_timsTOF as `model`.")


@pytest.mark.parametrize(
    ("table", "title"),
    [
        ("peptide,charge\nAS[Phospho]DEK,2", "Approximate them"),
        ("peptide,charge,precursor m/z\nYICDNQDTISSK,2,693.8139", "Use these modifications"),
    ],
)
def test_a_remedy_keeps_the_skipped_rows(post, table, title):
    before = post("precursors", data=table)
    (remedy,) = before["remedies"]
    after = post("precursors", data=table, params=remedy["options"])
    assert (remedy["title"], before["count"], after["count"]) == (title, 0, 1)
    assert after["remedies"] == []


def test_a_listing_has_a_thousand_precursors_unless_more_are_asked_for(post):
    table = "\n".join(random_peptides(3000))
    some, more = (post("precursors", data=table, params=p) for p in ({}, {"limit": 5999}))
    assert (some["count"], len(some["precursors"]), len(more["precursors"])) == (6000, 1000, 5999)
    assert more["precursors"][:1000] == some["precursors"]


def test_the_description_has_every_route_and_option(url):
    paths = requests.get(f"{url}/openapi.json").json()["paths"]
    assert {"/api/detect", "/api/spectra", "/api/library", "/api/models"} <= paths.keys()
    detect = paths["/api/detect"]["post"]
    assert {"model", "confidence", "iou", "tiled"} <= {
        each["name"] for each in detect["parameters"]
    }
    assert "image" in detect["requestBody"]["content"]["multipart/form-data"]["schema"]["required"]


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "localhost:1"}, 200),
        ({"Host": "LAB.example", "Origin": "https://lab.example"}, 200),
        ({"Host": "other.example"}, 403),
        ({"Host": "localhost.other.example"}, 403),
        ({"Host": "localhost:1@other.example"}, 403),
        ({"Origin": "https://other.example"}, 403),
        ({"Origin": "http://127.0.0.1:1"}, 403),
        ({"Origin": "null"}, 403),
    ],
)
def test_another_sites_page_is_refused(url, headers, status):
    for reply in (
        requests.get(url, headers=headers),
        requests.post(f"{url}/api/detect", PICTURE, headers=headers),
    ):
        assert reply.status_code == status
        policy = reply.headers["Content-Security-Policy"]
        assert "default-src 'none'" in policy and "unsafe" not in policy
        assert "Access-Control-Allow-Origin" not in reply.headers


def test_only_the_pages_own_files_are_served(url):
    assert requests.get(f"{url}/page/main.js").status_code == 200
    assert requests.get(f"{url}/page/%2e%2e/app.py").status_code == 404


@pytest.mark.parametrize(("route", "mib"), [("detect", 128), ("library", 128), ("spectra", 2)])
def test_too_large_a_body_is_refused_before_it_is_sent(url, route, mib):
    with opened(url, f"/api/{route}", {"Content-Length": (mib + 1) << 20}) as connection:
        reply = connection.getresponse()
        assert reply.status == 413 and f"{mib} MiB" in json.load(reply)["error"]


def test_a_chunked_body_is_refused_before_it_ends(url):
    with opened(url, "/api/spectra", {"Transfer-Encoding": "chunked"}) as connection:
        connection.send(b"100000\r\n%s\r\n" % bytes(1 << 20) * 2 + b"1\r\n \r\n")
        assert connection.getresponse().status == 413


def test_a_table_may_not_unzip_past_the_limit(post):
    bomb = gzip.compress(bytes(1 << 20)) * ((limits.TABLE_BYTES >> 20) + 1)
    assert "unzips" in post("precursors", 413, files={"table": ("a.gz", io.BytesIO(bomb))})["error"]


def test_a_busy_server_says_so_and_recovers(url):
    def status():
        return requests.post(f"{url}/api/precursors", "AAAK").status_code

    with ExitStack() as uploads:
        for _ in range(limits.REQUESTS_AT_ONCE):
            uploads.enter_context(opened(url, "/api/detect", {"Content-Length": 9}))
        wait_for(lambda: status() == 503)
        assert requests.get(f"{url}/api/models").status_code == 200
    wait_for(lambda: status() == 200)


def test_mistakes_in_the_command_are_named(url):
    port = url.rpartition(":")[2]
    assert "choose another --port" in ensembay("web", "--port", port, status=1).stderr
    free, closed = free_ports(2)
    done = ensembay("web", "--port", free, "--url", f"127.0.0.1:{closed}", status=1)
    assert "no Triton answers" in done.stderr


def test_other_commands_do_not_import_the_web_extra():
    loaded = run(sys.executable, "-c", "import sys, ensembay.cli.app; print(*sys.modules)").stdout
    assert not {"fastapi", "uvicorn", "plotly", "ensembay.web"} & set(loaded.split())
