"""The manual says what the program does."""

import re
import shlex
import subprocess
import sys

from mpiseq.cli import parse_arguments
from tests.helpers.jobs import ROOT, environment

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
FENCED = re.compile(r"^```.*?^```", re.MULTILINE | re.DOTALL)


def test_the_command_reference_is_current():
    made = subprocess.check_output([sys.executable, ROOT / "docs" / "commands.py"], env=environment())
    remedy = "run `python docs/commands.py > docs/commands.md`"
    assert (ROOT / "docs" / "commands.md").read_bytes() == made, remedy


def test_the_guides_examples_are_valid_calls():
    text = "".join(
        (ROOT / "docs" / name).read_text() for name in ("tutorial.md", "germline.md", "migrating.md")
    )
    examples = re.findall(r"^    mpiseq (.*)", text.replace("\\\n", ""), re.MULTILINE)
    assert len(examples) >= 10
    for words in map(shlex.split, examples):
        parse_arguments(words)
        if "--" in words:
            parse_arguments(words[words.index("--") + 1 :])


def test_every_link_leads_to_a_page_and_a_heading():
    def anchors(page):
        headings = re.findall(r"^#+ (.*)", FENCED.sub("", page.read_text()), re.MULTILINE)
        return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}

    broken = []
    for page in PAGES:
        for path, anchor in re.findall(r"\]\(([^)#:]*)#?([^):]*)\)", page.read_text()):
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {path}#{anchor}")
    assert broken == []
