"""On the Peptides screen, only the user changes a setting, and what is shown is what is used."""

import random
import re

import pytest
from playwright.sync_api import expect
from support.peptides import random_peptides
from support.web import drop, hold, saved, until

from ensembay.cli import app as cli

ENERGIES = b"peptide,charge,collision_energy\nLGGNEQVTR,2,22\nACDEMK,2,\nLGGNEQVTR,2,41\n"
SEARCH = b"""peptide,charge,protein,qvalue,decoy
YICDNQDTISSK,2,P1,0.001,0
AS[Phospho]DEK,,P2,0.002,0
GTFIIDPGGVIR,3,P3,0.04,0
KEDMCAR,2,rev_P1,0.003,1
"""


def open_panel(page):
    if page.locator("#peptides details").get_attribute("open") is None:
        page.locator("#peptides summary").click()


def facts(page):
    return page.locator("#spectrum:not(.stale) .facts")


def chips(page):
    return page.locator("#peptides .chip > :first-child")


def reload(page):
    """Wait first until the browser has stored what was opened."""
    expect(page.locator("#peptides :is(.busy, .stale):visible")).to_have_count(0)
    page.reload()


def test_a_reload_keeps_the_table_and_changes_no_setting(page, site):
    page.goto(site)
    drop(page, {"msms.txt": SEARCH})
    page.locator("#precursors button", has_text="GTFIIDPGGVIR").click()
    expect(facts(page)).to_contain_text("P3")
    reload(page)
    expect(facts(page)).to_contain_text("P3")
    expect(page.locator("#table")).to_contain_text("msms.txt")
    page.get_by_role("button", name="Remove").click()
    page.locator("textarea").fill("YICDNQDTISSK/2")
    expect(facts(page)).to_contain_text("722.3247")
    expect(chips(page)).to_have_count(0)
    count = """() => new Promise((resolve) => (indexedDB.open("ensembay").onsuccess = (opened) => {
      const request = opened.target.result.transaction("files").objectStore("files").count();
      request.onsuccess = () => resolve(request.result);
    }))"""
    assert page.evaluate(count) == 0, "the browser keeps a removed table"


def test_back_and_forward_and_a_reload_lose_no_work(page, site):
    page.goto(site)
    drop(page, {"msms.txt": SEARCH})
    page.get_by_role("link", name="Models").click()
    page.get_by_role("link", name="Peptides").click()
    page.locator("#precursors button", has_text="GTFIIDPGGVIR").click()
    for move in (page.go_back, page.go_back, page.go_forward, page.go_forward):
        move()
        expect(page.locator("#table span")).to_have_text("msms.txt")
    expect(facts(page)).to_contain_text("P3")

    page.get_by_role("button", name="Remove").click()
    page.locator("textarea").fill(text := "\n".join(f"{p}/2" for p in random_peptides(150)))
    expect(page.locator("#listing h2")).to_have_text("150 precursors")
    reload(page)
    expect(page.locator("#listing h2")).to_have_text("150 precursors")
    expect(page.locator("textarea")).to_have_value(text)


def test_looking_at_a_row_with_its_own_energy_changes_no_setting(page, site):
    page.goto(site)
    drop(page, {"energies.csv": ENERGIES})
    for energy in (41, 22):
        page.locator("#precursors button", has_text=f"energy {energy}").click()
        expect(facts(page)).to_contain_text(f"Energy{energy}")
        expect(page.locator("#precursors [aria-current=true]")).to_contain_text(f"energy {energy}")
    expect(page.locator("#energy")).to_have_value("30")
    page.get_by_label("Format").select_option(label="MSP")
    library = saved(page, "Download library").decode()
    assert re.findall(r"NCE=(\d+)", library) == ["22", "41", "30"]


@pytest.mark.parametrize("between", [" ", ", ", ";"])
def test_every_fixed_modification_applies_and_stays_in_sight(page, site, between):
    page.goto(site)
    page.locator("textarea").fill("AAGDEK/2")
    open_panel(page)
    page.get_by_label("Fixed modifications").fill(rules := f"TMT6plex@N-term{between}TMT6plex@K")
    page.get_by_role("button", name="Approximate them").click()
    expect(facts(page)).to_contain_text("524.8056")
    reload(page)  # which closes the panel
    expect(chips(page)).to_contain_text([rules, "Approximate"])
    page.get_by_role("button", name="Reset Fixed modifications").click()
    expect(facts(page)).to_contain_text("295.6427")


def test_a_link_shows_its_view_and_leaves_its_readers_work_alone(page, site):
    page.goto(site)
    page.locator("textarea").fill("YICDNQDTISSK/2")
    page.locator("#energy").fill("27")
    expect(facts(page)).to_contain_text("722.3247Energy27")
    page.goto(f"{site}/#peptides?list=YICDNQDTISSK/2&carbamidomethyl=0&energy=35")
    expect(facts(page)).to_contain_text("693.8139Energy35")
    expect(chips(page)).to_have_text(["Carbamidomethyl on bare C: off", "Collision energy: 35"])
    reload(page)
    expect(facts(page)).to_contain_text("693.8139Energy35")
    page.go_back()
    expect(facts(page)).to_contain_text("722.3247Energy27")
    page.go_forward()
    expect(page.locator("#peptide-link")).to_contain_text("Yours are unchanged")
    page.locator("textarea").fill("YICDNQDTISSK/3")
    expect(facts(page)).to_contain_text("481.8855Energy27")


def test_the_address_of_a_tables_row_shows_that_row_in_another_tab(page, site):
    page.goto(site)
    drop(page, {"energies.csv": ENERGIES})
    page.locator("#precursors button", has_text="energy 41").click()
    expect(facts(page)).to_contain_text("Energy41")
    (other := page.context.new_page()).goto(page.url)
    expect(facts(other)).to_have_text(facts(page).text_content())
    expect(other.locator("#table")).to_be_hidden()


def test_one_button_follows_the_advice_which_is_in_the_pages_words(page, site, data):
    page.goto(site)
    drop(page, {"evidence.txt": (data / "samples/maxquant_tmt_evidence.txt").read_bytes()})
    advice = page.locator("#skipped .stack")
    expect(advice).to_contain_text("Fixed modifications: TMT6plex@N-term, TMT6plex@K")
    expect(advice).to_contain_text("Model: AlphaPeptDeep_3_ms2 and Instrument: QE")
    said = page.locator("#skipped").inner_text()
    assert not re.search("fixed_mod|`", said)
    # Only the line on how to start a server with another model names flags.
    (with_flags,) = [line for line in said.splitlines() if "--" in line]
    assert with_flags.startswith("AlphaPeptDeep_3_ms2 is not served.")
    page.get_by_role("button", name="Use these modifications").click()
    expect(page.locator("#spectrum .badges")).to_contain_text("Approximate")
    expect(page.locator("#listing h2")).not_to_contain_text("skipped")


def test_a_slow_answer_is_cancelled_and_never_shown_for_another_row(page, site):
    page.goto(site)
    page.get_by_role("button", name="Try an example").click()
    expect(facts(page)).to_contain_text("Precursor m/z")
    held, cancelled = hold(page, "spectra"), []
    page.on("requestfailed", lambda request: cancelled.append(request.post_data))
    for count, row in enumerate(("LGGNEQVTR", "YIC"), start=1):
        page.locator("#precursors button", has_text=row).click()
        until(page, lambda count=count: len(held) == count)
        expect(page.locator("#spectrum .sequence")).to_be_hidden()
    until(page, lambda: any("LGGNEQVTR" in body for body in cancelled))
    for request in reversed(held):
        request.continue_()
    expect(facts(page)).to_contain_text("722.3247")


def test_a_library_under_way_stops_when_a_setting_changes(page, site):
    page.goto(site)
    page.get_by_role("button", name="Try an example").click()
    held, cancelled = hold(page, "library"), []
    page.on("requestfailed", lambda request: cancelled.append(request.url))
    page.get_by_role("button", name="Download library").click()
    until(page, lambda: held)
    page.locator("#precursors button", has_text="YIC").click()
    expect(facts(page)).to_contain_text("722.3247")
    expect(page.locator("#library")).to_contain_text("Predicting")
    page.locator("#energy").fill("33")
    expect(page.locator("#library")).to_contain_text("A download was stopped")
    until(page, lambda: any("/api/library" in url for url in cancelled))


def test_every_precursor_of_a_large_table_can_be_reached(page, site):
    peptides = list(dict.fromkeys(random_peptides(6000)))
    rows = "".join(f"{peptide},2,P{row}X\n" for row, peptide in enumerate(peptides))
    page.goto(site)
    drop(page, {"large.csv": f"peptide,charge,protein\n{rows}".encode()})
    page.get_by_role("button", name="Last page").click()
    page.locator("#precursors button").last.click()
    expect(facts(page)).to_contain_text(f"P{len(peptides) - 1}X")
    page.get_by_label("Search the precursors").fill("p5432x")
    expect(page.locator("#listing h2")).to_have_text(f"1 of {len(peptides):,} precursors")
    page.locator("#precursors button").click()
    expect(facts(page)).to_contain_text("P5432X")


def test_a_peak_is_named_anywhere_along_its_length(page, site):
    page.goto(f"{site}/#peptides?list=LGGNEQVTR/2")
    label = page.locator("#plot .textpoint", has_text=re.compile("^y8$"))
    expect(label).to_have_count(1)
    area = page.locator("#plot .nsewdrag").bounding_box()
    low, high = page.evaluate("document.querySelector('#plot').layout.xaxis.range")
    x = area["x"] + area["width"] * (860.4221 - low) / (high - low)
    page.mouse.move(x, area["y"] + area["height"] - 4)
    expect(page.locator("#plot .hovertext", has_text="y8")).to_contain_text("860.4221")


def test_on_a_phone_the_result_comes_into_view_and_can_be_read(phone, site):
    phone.goto(site)
    phone.get_by_role("button", name="Try an example").tap()
    expect(phone.locator("#plot")).to_be_in_viewport(ratio=0.9)
    phone.get_by_label("Mirror against").select_option("charge:3")
    expect(phone.locator(".legend.below")).to_contain_text("charge 3+")
    cut = "(all) => all.filter((each) => each.scrollWidth > each.clientWidth).length"
    assert phone.locator(".legend, html").evaluate_all(cut) == 0

    phone.locator("#plot").evaluate("(plot) => plot.scrollIntoView({block: 'center'})")
    before = phone.evaluate("scrollY")
    touch = phone.context.new_cdp_session(phone)
    for kind, y in (("Start", 400), *(("Move", y) for y in range(390, 250, -10)), ("End", None)):
        points = [{"x": 200, "y": y}] if y else []
        touch.send("Input.dispatchTouchEvent", {"type": f"touch{kind}", "touchPoints": points})
    until(phone, lambda: phone.evaluate("scrollY") > before + 50)


def flags_in_sight(page):
    """The flags of `predict` for the settings that the bar above the results lists."""
    flags = {
        "Carbamidomethyl on bare C": lambda _: ["--no-carbamidomethyl"],
        "Approximate unknown modifications": lambda _: ["--approximate"],
        "Keep decoys": lambda _: ["--keep-decoys"],
        "Fixed modifications": lambda value: ["--fixed-mod", value],
        "Collision energy": lambda value: ["--collision-energy", value],
        "Charges": lambda value: ["--charges", value],
        "Format": lambda _: [],
    }
    shown = dict(text.split(": ", 1) for text in chips(page).all_inner_texts())
    ending = shown.get("Format", "TSV").lower()
    return [word for title, value in shown.items() for word in flags[title](value)], ending


@pytest.mark.parametrize("seed", [0, pytest.param(1, marks=pytest.mark.slow)])
def test_after_random_actions_the_library_is_what_predict_writes(
    page, site, server, tmp_path, seed
):
    dice = random.Random(seed)
    inputs = [ENERGIES, SEARCH, b"YICDNQDTISSK\nAAGDEK/3\n"]
    texts = {"charges": ["", "2", "1,4"], "fixed_mod": ["", "Lys8@K", "Lys8@K Arg10@R"]}
    opened = []

    def open_input():
        opened.append(content := dice.choice(inputs))
        if dice.random() < 0.6:
            return drop(page, {"input.txt": content})
        if page.locator("#table").is_visible():
            page.get_by_role("button", name="Remove").click()
        return page.locator("textarea").fill(content.decode())

    def type_setting():
        open_panel(page)
        name = dice.choice(list(texts))
        page.locator(f"[name={name}]").fill(dice.choice(texts[name]))

    def tick_box():
        open_panel(page)
        name = dice.choice(["carbamidomethyl", "approximate", "keep_decoys"])
        page.locator(f"[name={name}]").click()

    def choose_row():
        expect(page.locator("#listing:not(.busy)")).to_be_visible()
        dice.choice(page.locator("#precursors button").all()).click()

    def reset_one():
        if shown := page.locator("#peptides .chip").all():
            dice.choice(shown).click()

    def leave_and_return():
        page.get_by_role("link", name="Models").click()
        page.go_back()

    def follow_link():
        expect(facts(page)).to_be_visible()
        page.goto(f"{site}/#peptides?list=ACDEK/2&carbamidomethyl=0&energy=45&charges=5")
        expect(facts(page)).to_contain_text("Energy45")
        dice.choice([page.go_back, page.get_by_role("button", name="Close the link").click])()

    actions = [open_input, type_setting, tick_box, choose_row, reset_one]
    looking = [choose_row, leave_and_return, follow_link, lambda: reload(page)]
    actions += [lambda: page.locator("#energy").fill(dice.choice(["25", "30", "37.5"]))]
    actions += [lambda: page.locator("[name=format]").select_option(dice.choice(["tsv", "msp"]))]
    page.goto(site)
    open_input()
    for _ in range(10):
        for action in dice.choices(actions, k=3):
            action()
        before = flags_in_sight(page)
        dice.choice(looking)()
        expect(facts(page)).to_be_visible()
        flags, ending = flags_in_sight(page)
        assert (flags, ending) == before, "looking changed a setting"

        (table := tmp_path / "input.txt").write_bytes(opened[-1])
        output = tmp_path / f"library.{ending}"
        with pytest.raises(SystemExit) as end:
            cli.run(["predict", str(table), "-o", str(output), "--url", server.grpc, *flags])
        assert not end.value.code
        assert saved(page, "Download library") == output.read_bytes(), flags
