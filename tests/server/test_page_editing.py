"""Accepting, ignoring and undoing a corrector's suggestions on the page."""

import pytest
from playwright.sync_api import expect
from servers import run_server

import dunnock

TEXT = "my parcel is very good. The refund very bad."
CORRECTED_TEXT = "My parcel is very good. The refund is very bad."


@pytest.fixture(scope="module")
def server_url(get_model_path):
    with run_server({"correct": dunnock.load(get_model_path("correct"), threads=1)}) as client:
        yield str(client.base_url)


@pytest.fixture
def textarea(page, server_url):
    page.goto(server_url)
    expect(page.get_by_text("Suggestions appear here")).to_be_visible()
    return page.locator("textarea")


def click_center(page, mark):
    rectangle = mark.bounding_box()
    page.mouse.click(
        rectangle["x"] + rectangle["width"] / 2, rectangle["y"] + rectangle["height"] / 2
    )


def get_caret(textarea):
    return textarea.evaluate("textarea => textarea.selectionStart")


def test_click_accepts_suggestion_and_undo_reverts_it(page, textarea):
    textarea.press_sequentially(f"🙂🙂\n{TEXT}")
    expect(page.locator(".mirror mark")).to_have_text(["my", "refund"])
    click_center(page, page.locator(".mirror mark").last)
    expect(page.locator(".popup .kind")).to_have_text("Missing word")
    page.locator(".popup .accept").click()
    expect(textarea).to_have_value("🙂🙂\nmy parcel is very good. The refund is very bad.")
    expect(page.locator(".popup")).to_be_hidden()
    textarea.press("ControlOrMeta+z")
    expect(textarea).to_have_value(f"🙂🙂\n{TEXT}")
    expect(page.locator(".mirror mark")).to_have_text(["my", "refund"])


def test_accept_all_is_one_undo_step_and_keeps_the_caret(page, textarea):
    textarea.fill(TEXT)
    expect(page.locator(".suggestions li")).to_have_count(2)
    page.get_by_text("Accept all").click()
    expect(page.get_by_text("Nothing to suggest")).to_be_visible()
    assert (textarea.input_value(), get_caret(textarea)) == (CORRECTED_TEXT, len(CORRECTED_TEXT))
    textarea.press("ControlOrMeta+z")
    expect(textarea).to_have_value(TEXT)


def test_keyboard_navigation_works_and_ignored_suggestions_persist(page, textarea):
    textarea.fill(TEXT)
    expect(page.locator(".mirror mark")).to_have_count(2)
    for replacement in ("My", "refund is"):
        page.keyboard.press("Alt+Enter")
        expect(page.locator(".popup ins")).to_have_text(replacement)
    page.keyboard.press("Escape")
    expect(textarea).to_be_focused()
    for key in ("Alt+Enter", "Tab", "Enter", "Alt+Enter", "Enter"):
        page.keyboard.press(key)
    expect(textarea).to_have_value("my parcel is very good. The refund is very bad.")
    page.reload()
    textarea.fill(TEXT)
    expect(page.locator(".mirror mark")).to_have_text(["refund"])
    page.get_by_text("Show 1 ignored").click()
    expect(page.locator(".mirror mark")).to_have_text(["my", "refund"])


def test_stale_response_is_mapped_to_current_offsets(page, textarea):
    pending_routes = []
    page.route("**/v2/check", lambda route: pending_routes.append(route))
    with page.expect_request("**/v2/check"):
        textarea.fill(TEXT)
    textarea.fill(f"🙂 Well. And {TEXT[3:]}")
    while not pending_routes:
        page.wait_for_timeout(10)
    pending_routes[0].continue_()
    expect(page.locator(".mirror mark")).to_have_text(["refund"])
    page.get_by_text("Accept all").click()
    expect(textarea).to_have_value(f"🙂 Well. And {CORRECTED_TEXT[3:]}")


@pytest.mark.parametrize("width", [1100, 613, 340])
def test_underlines_follow_wrapping_scrolling_and_resizing(width, page, textarea):
    text = "The parcel is very good. " * 40 + "\n\t<img src=x onerror=alert(1)>\n" + TEXT + "\n"
    textarea.fill(text)
    expect(page.locator(".mirror mark").last).to_have_text("refund")
    page.set_viewport_size({"width": width, "height": 800})
    textarea.evaluate("textarea => { textarea.style.height = '300px'; textarea.scrollTop = 1e6; }")
    page.wait_for_function("() => document.querySelector('.mirror').scrollTop > 0")
    page.evaluate("() => new Promise((done) => requestAnimationFrame(done))")
    # A click on the mirror's underline sets the caret at the same offset in the textarea.
    click_center(page, page.locator(".mirror mark").last)
    assert text.rindex("refund") < get_caret(textarea) < text.rindex("refund") + len("refund")
    popup = page.locator(".popup").bounding_box()
    assert 0 <= popup["x"] <= width - popup["width"]
    assert page.locator("main img").count() == 0


def enter_text(page, textarea, text=TEXT):
    textarea.fill(text)
    expect(page.locator(".mirror mark")).to_have_text(["my", "refund"])


def test_enter_accepts_and_tab_enter_ignores_after_a_click(page, textarea):
    enter_text(page, textarea)
    click_center(page, page.locator(".mirror mark").first)
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(page.locator(".mirror mark")).to_have_text(["refund"])
    assert textarea.input_value() == TEXT
    click_center(page, page.locator(".mirror mark"))
    page.keyboard.press("Enter")
    assert textarea.input_value() == TEXT.replace("refund", "refund is")


@pytest.mark.parametrize(
    ("keys", "typed_text"),
    [([], "very much"), (["Tab"], " very much"), (["End"], "\nvery much")],
    ids=["textarea", "button", "caret-moved"],
)
def test_typing_closes_the_popup_and_inserts_every_character(keys, typed_text, page, textarea):
    enter_text(page, textarea)
    page.keyboard.press("Alt+Enter")
    expect(page.locator(".popup")).to_be_visible()
    for key in keys:
        page.keyboard.press(key)
    page.keyboard.type(typed_text)
    assert textarea.input_value() == TEXT + typed_text
    expect(page.locator(".popup")).to_be_hidden()


@pytest.mark.parametrize("container", [".suggestions", ".popup"])
@pytest.mark.parametrize(
    ("button", "expected"),
    [(".accept", "M" + TEXT[1:]), (".ignore", TEXT)],
    ids=["accept", "ignore"],
)
def test_double_click_affects_one_suggestion(container, button, expected, page, textarea):
    suffix = "\nThe parcel is very good." * 5  # Text under the popup, for a click to select.
    enter_text(page, textarea, TEXT + suffix)
    if container == ".popup":
        click_center(page, page.locator(".mirror mark").first)
    page.locator(f"{container} {button}").first.dblclick()
    expect(page.locator(".mirror mark")).to_have_text(["refund"])
    assert textarea.input_value() == expected + suffix
    assert textarea.evaluate("element => element.selectionStart === element.selectionEnd")
    expect(textarea).to_be_focused()


def test_typing_after_undo_inserts_at_the_previous_caret(page, textarea):
    enter_text(page, textarea)
    page.get_by_text("Accept all").click()
    for key, expected in (("z", TEXT), ("Shift+z", CORRECTED_TEXT), ("z", TEXT)):
        page.keyboard.press(f"ControlOrMeta+{key}")
        assert textarea.input_value() == expected
    page.keyboard.type("x")
    assert textarea.input_value() == TEXT + "x"


def test_underlines_follow_the_direction_of_each_line(page, textarea):
    text = f"שלום עולם.\n\n{TEXT}"
    textarea.fill(text)
    expect(page.locator(".mirror mark").last).to_have_text("refund")
    click_center(page, page.locator(".mirror mark").last)
    assert text.index("refund") < get_caret(textarea) < text.index("refund") + len("refund")
