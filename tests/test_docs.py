import re
import runpy
from pathlib import Path

from typer.main import get_command

from dunnock.cli.main import app

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *ROOT.glob("docs/*.md"), ROOT / "examples/README.md"]


def test_the_settings_page_is_current():
    script = runpy.run_path(str(ROOT / "docs/write_settings.py"))
    assert script["OUTPUT_PATH"].read_text() == script["render_page"](), "Run `make docs`."


def test_the_transformers_page_has_the_real_code_and_pictures():
    def strip_lines(text):
        return "\n".join(line.strip() for line in text.splitlines())

    source = "\n".join(strip_lines(path.read_text()) for path in ROOT.glob("src/dunnock/*/*.py"))
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs/transformer.md").read_text(), re.S)
    assert len(blocks) > 9
    assert [
        part
        for block in blocks
        for part in block.split("\n\n\n")
        if strip_lines(part) not in source
    ] == []
    for path, picture in runpy.run_path(str(ROOT / "docs/draw_transformer.py"))[
        "render_figures"
    ]().items():
        assert path.read_text() == picture, "Run `make docs`."


def test_links_are_not_broken():
    def get_anchors(page):
        headings = re.findall(r"^#+ (.*)", page.read_text().lower(), re.M)
        return [re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings]

    broken = []
    for page in PAGES:
        for name, anchor in re.findall(r"\]\(([\w./-]*)#?([\w-]*)\)", page.read_text()):
            target = page.parent / name if name else page
            if not target.exists() or (anchor and anchor not in get_anchors(target)):
                broken.append(f"{page.name} links to {name}#{anchor}")
    assert broken == []


def test_the_readme_lists_every_page():
    manual = (ROOT / "README.md").read_text().partition("## Manual")[2]
    assert [page.name for page in ROOT.glob("docs/*.md") if f"docs/{page.name}" not in manual] == []


def test_documented_commands_use_existing_options():
    def get_options(command):
        names = {name for param in command.params for name in (*param.opts, *param.secondary_opts)}
        return names.union(*map(get_options, getattr(command, "commands", {}).values()))

    commands = get_command(app).commands
    for page in PAGES:
        # A command may continue on an indented line.
        text = re.sub(r"\\?\n {4,}", " ", page.read_text())
        for name, rest in re.findall(r"(?:^|`|-m )dunnock ([a-z]+) ([^`#\n]*)", text, re.M):
            documented = set(re.findall(r"--[a-z][a-z-]+", rest))
            assert not documented or documented <= get_options(commands[name]), (
                page.name,
                name,
                rest,
            )
