"""Accept and undo in Firefox, whose undo history is implemented differently from Chromium's."""

import shutil

import pytest
from marionette import launch_firefox
from servers import run_server, wait_until

import dunnock

FIREFOX = shutil.which("firefox-esr")
TEXT = "my parcel is very good. The refund very bad."
CORRECTED_TEXT = "My parcel is very good. The refund is very bad."


@pytest.mark.skipif(FIREFOX is None, reason="needs firefox-esr")
def test_accept_and_undo(get_model_path, tmp_path):
    models = {"correct": dunnock.load(get_model_path("correct"), threads=1)}
    with run_server(models) as client, launch_firefox(FIREFOX, tmp_path) as browser:

        def get_text():
            return browser.evaluate_script("document.querySelector('textarea').value")

        def wait_for_underlines(*words):
            script = "[...document.querySelectorAll('.mirror mark')].map((x) => x.textContent)"
            wait_until(lambda: browser.evaluate_script(script) == list(words))

        browser.send_command("Navigate", url=str(client.base_url))
        wait_until(lambda: browser.evaluate_script("document.querySelector('.mirror') !== null"))
        browser.click_element("textarea")
        browser.press_keys(*TEXT)
        wait_for_underlines("my", "refund")
        browser.click_element(".all")
        assert get_text() == CORRECTED_TEXT
        browser.press_keys("Control+z")
        assert get_text() == TEXT
        browser.press_keys("Control+Shift+z")
        assert get_text() == CORRECTED_TEXT
        browser.press_keys("Control+z", " ")
        assert get_text() == f"{TEXT} "

        wait_for_underlines("my", "refund")
        browser.click_element(".mirror mark")
        browser.press_keys("Enter")
        assert get_text() == f"M{TEXT[1:]} "
        browser.press_keys("Control+z")
        assert get_text() == f"{TEXT} "

        wait_for_underlines("my", "refund")
        browser.press_keys("Alt+Enter", "Tab", "Enter")
        wait_for_underlines("refund")
        assert get_text() == f"{TEXT} "
