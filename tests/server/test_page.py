"""The page's model cards, runs view, reconnection and layout, in headless Chromium."""

import pytest
import samples
from filelock import FileLock
from playwright.sync_api import expect
from servers import run_server
from stored_runs import write_run

import dunnock

TEXT = "my parcel is very good. The refund very bad."


def test_every_model_shows_predictions_while_typing(page, get_model_path):
    models = {task: dunnock.load(get_model_path(task), threads=1) for task in samples.DATA}
    with run_server(models) as client:
        page.goto(str(client.base_url))
        page.locator("textarea").fill("a refund of the invoice")
        expect(page.locator(".bar.predicted bdi")).to_have_text("billing")
        expect(page.locator(".evidence", has_text="refund")).to_be_visible()

        page.locator("textarea").fill("")
        page.locator("textarea").press_sequentially("🙂🙂 my parcel to New York.")
        expect(page.locator(".bar.predicted bdi")).to_have_text("delivery")
        expect(page.locator("[data-task=tag] .marked")).to_have_text(
            "🙂🙂 my parcel to New YorkCITY."
        )

        page.locator("textarea").fill("The dog sleeps.")
        expect(page.locator(".tree text", has_text="sleeps")).to_be_visible()
        expect(page.locator(".tree text", has_text="nsubj")).to_have_count(1)

        source = samples.generate_texts("translate", 1, seed=1)[0]
        page.locator("textarea").fill(source)
        translated = models["translate"](source, n_best=3).translation
        expect(page.locator("[data-task=translate] .marked")).to_have_text(translated)

        prompt = " ".join(samples.generate_texts("lm", 1, seed=1)[0].split()[:2])
        page.locator("textarea").fill(prompt)
        completed = models["lm"](prompt, complete=True, max_length=20).completion
        assert translated
        assert completed
        expect(page.locator("[data-task=lm] .marked")).to_contain_text(prompt + completed)
        expect(page.locator("[data-task=lm] .note").last).to_contain_text("perplexity")

        page.locator("textarea").fill("my parcel is very good.")
        expect(page.locator("[data-task=correct] ins")).to_have_text("My")


def test_texts_labels_and_names_are_html_escaped(page):
    html_payload = "<img src=x onerror=alert(1)>"
    data = [
        (text, html_payload if label == "login" else label)
        for text, label in samples.generate_tickets()
    ]
    with run_server({"<b>": samples.train("classify", data)}) as client:
        page.goto(str(client.base_url))
        page.locator("textarea").fill(f"password {html_payload}")
        expect(page.locator(".bar.predicted bdi")).to_have_text(html_payload)
        expect(page.locator(".marked")).to_have_text(f"password {html_payload}")
        assert page.locator("main img, main b").count() == 0


def test_runs_view_updates_live_after_key_is_entered(page, tmp_path):
    with run_server({}, tmp_path, api_key="sesame") as client:
        page.goto(str(client.base_url))
        for key, message in (("wrong", "Wrong key."), ("sesame", "No runs yet.")):
            page.locator("input").fill(key)
            page.keyboard.press("Enter")
            expect(page.get_by_text(message)).to_be_visible()
        for seed in range(2):
            samples.train("classify", seed=seed, runs=tmp_path)
        expect(page.locator("tbody td").nth(3)).to_have_text("2")
        expect(page.locator(".curve polyline.dev")).to_have_count(2)


def submit_key(page, key):
    page.locator("#key input").fill(key)
    page.keyboard.press("Enter")


def test_keys_outside_latin_1_can_be_wrong_or_right(page, tmp_path):
    with run_server({}, tmp_path, api_key="clé-钥匙") as client:
        page.goto(str(client.base_url))
        submit_key(page, "ключ")
        expect(page.get_by_text("Wrong key")).to_be_visible()
        page.reload()
        submit_key(page, "clé-钥匙")
        expect(page.get_by_text("No runs yet.")).to_be_visible()


def test_page_recovers_after_a_restart_with_other_models_and_key(page, get_model_path, tmp_path):
    tagger, corrector = (
        dunnock.load(get_model_path(task), threads=1) for task in ("tag", "correct")
    )
    write_run(tmp_path, "run")
    with run_server({"model": tagger, "correct": corrector}, tmp_path) as client:
        page.goto(f"{client.base_url}#runs")
        expect(page.locator(".curve")).to_have_count(1)
        page.get_by_role("link", name="Try").click()
        page.locator("textarea").fill(TEXT)
        expect(page.locator(".mirror mark")).to_have_count(2)
    expect(page.get_by_text("Cannot reach the server.")).to_be_visible()
    expect(page.locator("article, .mirror")).to_have_count(0)

    models = {"model": dunnock.load(get_model_path("classify"), threads=1), "correct": corrector}
    with run_server(models, port=client.base_url.port, api_key="sesame"):
        submit_key(page, "sesame")
        expect(page.locator("#models h2")).to_contain_text("classify · ")
        expect(page.locator(".bar.predicted")).to_have_count(1)
        expect(page.locator(".mirror mark")).to_have_count(2)
        expect(page.locator("#problem")).to_be_hidden()
        assert page.locator("textarea").input_value() == TEXT


@pytest.fixture(scope="module")
def server_url(get_model_path, tmp_path_factory):
    """Serve four models, with the corrector last, and a run in each state."""
    root = tmp_path_factory.mktemp("runs")
    write_run(root, "finished", status="finished", data_name="customer_tickets_2026_export.csv")
    write_run(root, "killed", history=[])
    history = [{"step": 1, "loss": 2.0}, {"step": 2}, {"step": 3, "loss": float("nan")}]
    write_run(root, "diverged", history=history, status="failed", error="Training diverged.")
    history = [{"step": step, "loss": 3.0, "dev": 1 / step} for step in (40, 50)]
    live_directory = write_run(root, "live", task="lm", history=history)
    tasks = ("parse", "classify", "tag", "correct")
    models = {task: dunnock.load(get_model_path(task), threads=1) for task in tasks}
    with FileLock(live_directory / ".lock"), run_server(models, root) as client:
        yield str(client.base_url)


def test_curves_show_axes_best_score_and_state(page, server_url):
    page.goto(f"{server_url}#runs")
    for state in ("finished", "killed", "diverged", "live"):
        expect(page.locator(f"[data-state={state}] .state")).to_have_text(state)
    figure = page.locator("[data-state=finished] figure").first
    expect(figure.locator("b")).to_have_text("best 87.5% at step 800")
    expect(figure.locator(".y-ticks text")).to_have_text(["60", "70", "80", "90"])
    expect(figure.locator(".x-ticks text")).to_have_text(["0", "500", "1K", "1.5K"])
    expect(page.locator("[data-state=live] b.dev")).to_have_text("best 40.0 at step 40")
    expect(page.locator("[data-state=diverged] b.loss")).to_have_text("last not finite")


FIND_LAYOUT_DEFECTS = """() => {
  const context = new OffscreenCanvas(1, 1).getContext("2d", { willReadFrequently: true });
  function computeLuminance(colors) {  // Composites `colors`, from bottom to top.
    for (const color of colors) {
      context.fillStyle = color;
      context.fillRect(0, 0, 1, 1);
    }
    const [red, green, blue] = [...context.getImageData(0, 0, 1, 1).data]
      .map((byte) => byte / 255)
      .map((value) => (value <= 0.04045 ? value / 12.92 : ((value + 0.055) / 1.055) ** 2.4));
    return 0.2126 * red + 0.7152 * green + 0.0722 * blue + 0.05;
  }
  const { scrollWidth, clientWidth } = document.documentElement;
  const faults = scrollWidth > clientWidth ? ["horizontal overflow"] : [];
  const walker = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
  for (let node; (node = walker.nextNode()); ) {
    const element = node.parentElement;
    if (!node.data.trim() || !element.checkVisibility()) continue;
    if (element.closest(".mirror, .tree")) continue;
    const backgrounds = [];
    for (let ancestor = element; ancestor; ancestor = ancestor.parentElement) {
      backgrounds.unshift(getComputedStyle(ancestor).backgroundColor);
    }
    const foregrounds = [...backgrounds, getComputedStyle(element).color];
    const ratio = computeLuminance(foregrounds) / computeLuminance(backgrounds);
    if (Math.max(ratio, 1 / ratio) < 4.5) faults.push(`low contrast: ${node.data}`);
    for (const match of node.data.matchAll(/\\b\\w{2,20}\\b/g)) {
      const range = new Range();
      range.setStart(node, match.index);
      range.setEnd(node, match.index + match[0].length);
      const lineTops = new Set([...range.getClientRects()].map(({ top }) => Math.round(top)));
      if (lineTops.size > 1) faults.push(`broken word: ${match[0]}`);
    }
  }
  return faults;
}"""


@pytest.mark.parametrize(
    ("width", "color_scheme"), [(1280, "light"), (320, "light"), (320, "dark")]
)
def test_layout_has_adjacent_suggestions_and_readable_text(width, color_scheme, page, server_url):
    page.set_viewport_size({"width": width, "height": 640})
    page.emulate_media(color_scheme=color_scheme)
    page.goto(server_url)
    page.locator("textarea").fill(f"{TEXT} My parcel to New York.")
    for selector in (".suggestions li", ".bar", ".entity", ".tree"):
        expect(page.locator(selector).first).to_be_visible()
    expect(page.locator(".suggestions li").first).to_be_in_viewport(ratio=1)
    page.keyboard.press("Alt+Enter")
    assert page.evaluate(FIND_LAYOUT_DEFECTS) == []
    page.get_by_role("link", name="Runs").click()
    expect(page.locator(".curve")).to_have_count(4)
    assert page.evaluate(FIND_LAYOUT_DEFECTS) == []
