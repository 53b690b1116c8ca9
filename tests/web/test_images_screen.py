"""On the Images screen, what is shown and saved is what was computed for the settings in sight."""

import io
import json

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect
from support import detectors
from support.images import BLUE, RED, encoded, scene
from support.web import drop, hold, saved, until, web_command

BOTH = encoded(scene({(64, 128): RED, (320, 32): BLUE}))
ONLY_BLUE = encoded(scene({(320, 32): BLUE}))
SHOWN_PIXELS = """(image) => {
  const pen = new OffscreenCanvas(image.naturalWidth, image.naturalHeight).getContext("2d");
  pen.drawImage(image, 0, 0);
  return [image.naturalWidth, image.naturalHeight, [...pen.getImageData(176, 80, 1, 1).data]];
}"""


def rows(page):
    return page.locator("#album .pick")


def results(page):
    return [json.loads(line) for line in saved(page, "Download results").splitlines()]


@pytest.fixture
def images(page, site):
    page.goto(f"{site}/#images")
    return page


def test_masks_and_keypoints_are_shown_and_saved(page, tmp_path):
    tasks = "segment", "pose"
    files = [detectors.saved(detectors.with_shapes(t), tmp_path, f"{t}.onnx") for t in tasks]
    flags = [f"--detector={file.stem}={file}" for file in files]
    with web_command(*flags, "--models", *tasks, "--engine=embedded") as (url, _):
        page.goto(f"{url}/#images")
        drop(page, {"red.png": encoded(scene({(64, 64): RED}, (320, 256), side=64))})
        expect(page.locator("#photo .keypoints")).to_have_attribute("d", "M96 96h0")
        page.locator("#images [name=model]").select_option("segment")
        expect(page.locator("#objects")).to_contain_text("By segment (segment.onnx)")
        mask, box = (page.locator(f"#photo {part}").bounding_box() for part in (".mask", ".box"))
        assert mask == pytest.approx(box, abs=4)
        assert results(page)[0]["detections"][0]["outline"]
        assert Image.open(io.BytesIO(saved(page, "Download picture"))).getpixel((96, 96))[1] > 60


@pytest.mark.parametrize("kind", ["WEBP", "TIFF", "JPEG"])
def test_the_picture_is_the_one_that_was_searched_and_is_saved_at_its_size(images, kind):
    (turned := Image.Exif())[0x0112] = 6
    scene({(64, 128): RED}, (640, 320)).save(file := io.BytesIO(), kind, exif=turned, quality=100)
    drop(images, {f"turned.{kind}": file.getvalue()})
    expect(images.locator("#objects tbody tr")).to_contain_text(["1606419296"])
    image = images.locator("#photo .picture img")
    until(images, lambda: image.evaluate("(image) => image.complete"))
    *size, (red, green, *_) = image.evaluate(SHOWN_PIXELS)
    assert (size, red > 200, green < 50) == ([320, 640], True, True)

    picture = np.array(Image.open(io.BytesIO(saved(images, "Download picture"))))
    assert picture.shape == (640, 320, 3)
    assert picture[80, 159, 1] > 150, "the box's left edge is not where its coordinates say"


def test_photos_and_filters_survive_a_reload_and_stay_in_sight(images):
    drop(images, {"both.png": BOTH, "blue.png": ONLY_BLUE})
    images.get_by_role("button", name="red 1").click()
    rows(images).filter(has_text="blue.png").click()
    images.locator("#confidence").press("ArrowUp")
    images.get_by_role("link", name="Models").click()
    images.go_back()
    expect(rows(images)).to_contain_text(["1 object", "1 object"])
    images.reload()
    expect(images.locator("#photo h2")).to_contain_text("blue.png")
    expect(images.locator("#images .chip")).to_contain_text(["Confidence: 0.26", "Hidden: red"])
    assert [line["hidden_classes"] for line in results(images)] == [["red"], ["red"]]
    images.get_by_role("button", name="Reset Hidden: red").click()
    assert [len(line["detections"]) for line in results(images)] == [2, 1]


def test_old_boxes_are_neither_shown_nor_saved_while_new_ones_are_awaited(images):
    drop(images, {f"{number}.png": BOTH for number in range(6)})
    expect(rows(images)).to_contain_text(["2 objects"] * 6)
    held, cancelled = hold(images, "detect"), []
    images.on("requestfailed", lambda request: cancelled.append(request.url))
    images.locator("#confidence").fill("0.5")
    assert images.locator("#photo .box").count() == 0
    expect(rows(images)).to_contain_text(["searching"] * 6)
    expect(images.get_by_role("button", name="Download results")).to_be_disabled()
    expect(images.get_by_role("button", name="Download picture")).to_be_hidden()

    until(images, lambda: len(held) == 3)
    images.locator("#confidence").fill("1")
    until(images, lambda: len(cancelled) == 3)
    images.unroute_all()
    assert [line["detections"] for line in results(images)] == [[]] * 6


def test_a_click_that_begins_before_an_answer_and_ends_after_it_counts(images):
    held = hold(images, "detect")
    drop(images, {f"{number}.png": BOTH for number in range(3)})
    until(images, lambda: len(held) == 3)
    rows(images).last.hover()
    images.mouse.down()
    for request in held:
        request.continue_()
    expect(rows(images)).to_contain_text(["2 objects"] * 3)
    images.mouse.up()
    expect(images.locator("#photo h2")).to_contain_text("2.png")


def test_many_photos_have_thumbnails_and_can_be_searched_and_removed(images):
    long = "holiday_on_the_coast_with_everybody_and_the_dog_{:04}.png"
    drop(images, {long.format(n): ONLY_BLUE if n != 150 else BOTH for n in range(200)})
    expect(images.locator("#album .thumbnail img").first).to_be_visible()
    expect(rows(images).first.locator(".name > :last-child")).to_be_in_viewport(ratio=1)
    images.get_by_label("Search the photos").fill("red")
    expect(rows(images)).to_contain_text([long.format(150)])
    expect(images.locator("#album h2")).to_contain_text("1 of 200 photos")
    expect(rows(images).locator("img")).to_be_visible()
    images.get_by_role("button", name=f"Remove {long.format(150)}").click()
    assert [line["image"] for line in results(images)] == [
        long.format(n) for n in range(200) if n != 150
    ]


def test_a_failed_photo_is_explained_in_plain_words_and_can_be_retried(images):
    images.refusals = [422, 502]
    images.route("**/api/detect*", lambda each: each.fulfill(status=502, body="gone"), times=1)
    drop(images, {"first.png": BOTH})
    images.locator("#photo").get_by_role("button", name="Retry").click()
    expect(rows(images)).to_contain_text(["2 objects"])

    drop(images, {"phone.heic": b"\0\0\0\x18ftypheic\0\0\0\0mif1heic" + bytes(40)})
    expect(images.locator("#photo .problem")).to_contain_text("HEIC")
    expect(images.locator("#photo .problem")).not_to_contain_text("\\x")
    drop(images, {"nothing.jpg": b""})
    expect(images.locator("#photo .problem")).to_contain_text("nothing.jpg is empty")
    assert ["error" in line for line in results(images)] == [False, True, True]


def test_labels_can_be_switched_off_and_a_box_zoomed_to(images):
    drop(images, {"both.png": BOTH})
    expect(images.locator("#photo .label")).to_have_count(2)
    images.get_by_label("Labels").uncheck()
    expect(images.locator("#photo .label")).to_have_count(0)
    box = images.locator("#photo .box[title^=red]")
    before = box.bounding_box()["width"]
    images.locator("#objects").get_by_role("button", name="red").click()
    assert box.bounding_box()["width"] > 5 * before
    expect(box).to_be_in_viewport(ratio=1)


def test_a_links_settings_are_only_offered(page, site):
    page.goto(f"{site}/#images?confidence=0.9")
    expect(page.locator("#image-link")).to_contain_text("Confidence: 0.9")
    expect(page.locator("#confidence")).to_have_value("0.25")
    page.get_by_role("button", name="Use these settings").click()
    expect(page.locator("#images .chip")).to_contain_text(["Confidence: 0.9"])


def test_on_a_phone_a_photo_is_scrolled_to_before_it_has_a_result(phone, site):
    phone.goto(f"{site}/#images")
    hold(phone, "detect")
    drop(phone, {"both.png": BOTH})
    until(phone, lambda: phone.locator("#photo").bounding_box()["y"] < 20)


def test_on_a_phone_the_photo_and_the_diagram_come_into_view(phone, site):
    phone.goto(f"{site}/#images")
    drop(phone, {"both.png": BOTH})
    expect(phone.locator("#photo .box").first).to_be_in_viewport()
    assert phone.evaluate("document.documentElement.scrollWidth") == 360
    phone.get_by_role("link", name="Models").tap()
    phone.locator("#pipelines button", has_text="yolov5_detect").tap()
    expect(phone.locator("#pipeline h2")).to_be_in_viewport()
    expect(phone.get_by_label("Key to the diagram")).to_contain_text("Output")
    assert phone.locator("#diagram .name").first.bounding_box()["height"] >= 12
    assert phone.evaluate("document.documentElement.scrollWidth") == 360
