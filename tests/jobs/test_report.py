"""report.html, as headless Chromium shows it."""

import json
import os
import shutil
import signal

import pytest

from mpiseq.engine.checkpoint import FILE_NAME, Ledger
from mpiseq.engine.monitoring.history import MOST_LAUNCHES, MOST_ROWS
from mpiseq.engine.monitoring.status import read_status
from mpiseq.report import page, units
from tests.helpers import checking, jobs, mixtures
from tests.helpers.blasting import search
from tests.helpers.jobs import error_of, mpiseq, reads_of, run_json, with_other
from tests.helpers.reporting import launches_of
from tests.helpers.support import require

mixture = mixtures.mixture
screening = mixtures.screening
projects = checking.projects

MARKUP = "<img src=x onerror=alert(1)> \"a\" & 'b' {{7*7}} <script>"
FLAGS = [
    *("--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"),
    *("--disable-component-update", "--disable-sync"),
]
OUTSIDE_THEIR_CHART = """[...document.querySelectorAll("svg text")].filter(text => {
    const box = text.getBoundingClientRect(), frame = text.closest("svg").getBoundingClientRect();
    return box.left < frame.left - 1 || box.right > frame.right + 1
        || box.top < frame.top - 1 || box.bottom > frame.bottom + 1
}).map(text => text.textContent)"""


@pytest.fixture(scope="module")
def browser():
    api = pytest.importorskip("playwright.sync_api")
    with api.sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=require("chromium"), args=FLAGS, chromium_sandbox=os.geteuid() != 0
        )


@pytest.fixture
def show(browser):
    """Opens a folder's report. It may ask for no other file, and cause no complaint or dialogue."""
    context, events = browser.new_context(offline=True), []

    def open_report(out):
        tab, url = context.new_page(), (out / "report.html").as_uri()
        tab.on("request", lambda request: request.url == url or events.append(request.url))
        for event in ("console", "pageerror", "dialog"):
            tab.on(event, lambda happened: events.append(str(happened)))
        tab.goto(url)
        return tab

    yield open_report
    context.close()
    assert not events


def table(tab, selector):
    """Each row by its first cell."""
    heading, *rows = tab.eval_on_selector_all(
        f"{selector} tr", "rows => rows.map(row => [...row.cells].map(cell => cell.textContent))"
    )
    return {row[0]: dict(zip(heading[1:], row[1:], strict=False)) for row in rows}


def texts(tab, selector):
    return [" ".join(text.split()) for text in tab.locator(selector).all_text_contents()]


@pytest.fixture(scope="module")
def cohort(real_set, tmp_path_factory):
    """The command and OUT of a job with a pair, single reads under a name with markup, and a missing file."""
    folder, reads = tmp_path_factory.mktemp("cohort"), real_set("na12878-small")
    first, second, quoted = reads / "reads_1.fq.gz", reads / "reads_2.fq.gz", MARKUP.replace('"', '""')
    single = shutil.copy(first, folder)
    sheet = f'sample,fastq_1,fastq_2\nS,{first},{second}\n"{quoted}",{single},\nlate,{folder}/<b>.fq.gz,\n'
    (folder / "sheet.csv").write_text(sheet)
    command = [
        "run",
        "-r",
        reads / "ref.fa",
        "--samples",
        folder / "sheet.csv",
        "--known-sites",
        reads / "known.vcf.gz",
    ]
    error_of(*command, "-o", folder / "out", "-n", 2, "--results", folder / "results")
    return command, folder / "out"


def test_the_table_and_charts_of_samples(cohort, show):
    out = cohort[1]
    tab, sample = show(out), run_json(out)["samples"]["S"]
    rows, variants = table(tab, "#samples"), sample["variants"]
    assert list(rows) == ["late", "S", MARKUP] and texts(tab, "h3") == ["S", MARKUP]
    assert rows["S"] == {
        "Checks": "recalibration: warn ",
        "Reads": "1,762",
        "Mapped": f"{sample['counts']['mapped'] / 1762:.2%}",
        "Duplicates": f"{sample['duplicates']['fraction']:.2%}",
        "Insert size": str(sample["median_insert_size"]),
        "Coverage": units.depth(sample["depth"]["mean"]),
        "At 20\N{MULTIPLICATION SIGN}": f"{sample['depth']['at_least']['20']:.2%}",
        "Contamination": f"{sample['contamination']['fraction']:.2%}",
        "Q30": f"{sample['qualities']['before']['q30']:.2%}",
        "SNPs": str(variants["snps"]),
        "Indels": str(variants["indels"]),
        "Ts/Tv": f"{variants['transitions'] / variants['transversions']:.2f}",
    }
    assert rows[MARKUP]["Insert size"] == units.UNKNOWN
    assert "Failed. cannot read" in rows["late"]["Checks"] and "<b>.fq.gz" in rows["late"]["Checks"]
    assert texts(tab, ".state") == ["1 of 3 failed", "Checks warn in 2 of 3"]
    assert (tab.locator("img").count(), tab.locator("script").count()) == (0, 1)

    titles = [
        "Coverage along the genome",
        "Bases by depth",
        "Insert sizes",
        "Base qualities",
        "Substitutions",
        "Indel lengths",
    ]
    assert texts(tab, "#sample-2 h4") == titles and "Insert sizes" not in texts(tab, "#sample-3 h4")
    assert {"before", "after"} < set(texts(tab, "#sample-2 .key"))
    assert list(table(tab, ".launch")) == list(run_json(out)["stages"])[:-1]
    assert texts(tab, ".launch .left text") == ["0", "1"]
    assert tab.evaluate(OUTSIDE_THEIR_CHART) == []
    assert (out.with_name("results") / "report.html").read_bytes() == (out / "report.html").read_bytes()

    for order in ([MARKUP, "S"], ["S", MARKUP]):
        tab.get_by_role("button", name="Reads").click()
        assert list(table(tab, "#samples")) == ["late", *order]


def test_a_project_opens_with_its_worst_samples_and_their_kinship(projects, show):
    tab = show(projects / "faulty")
    rows = table(tab, "#samples")
    assert texts(tab, ".state") == ["Complete", "Checks fail in 8 of 8"]
    assert texts(tab, "#results > h2") == ["Samples", "Kinship", "What to do"]
    assert (
        list(rows)[:2] == ["stranger", "alien"] and rows["alien"]["Checks"] == "mapping: fail coverage: fail "
    )
    assert tab.locator("#flags tr").count() == 10
    assert texts(tab, "#kinship circle.fail")[0].startswith("one and other: unrelated")
    assert table(tab, "#sample-1 .scroll")["stranger.3"]["Same person"] == "no"
    assert list(table(tab, "#sample-2 .scroll")) == ["ALL", "DMD", "SRY"]
    assert tab.evaluate(OUTSIDE_THEIR_CHART) == []
    clean = show(projects / "clean")
    assert texts(clean, ".state") == ["Complete"] and set(texts(clean, ".verdict")) == {"pass"}


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_text_stands_out_and_fits_a_phone(cohort, show, scheme):
    tab = show(cohort[1])
    tab.emulate_media(color_scheme=scheme)
    tab.set_viewport_size({"width": 390, "height": 800})
    assert tab.evaluate("document.documentElement.scrollWidth") == 390

    def luminance(selector, part):
        colour = tab.locator(selector).first.evaluate(f"element => getComputedStyle(element).{part}")
        channels = (int(value) / 255 for value in colour.removeprefix("rgb(").removesuffix(")").split(","))
        return sum(
            w * ((c + 0.055) / 1.055) ** 2.4 for w, c in zip((0.2126, 0.7152, 0.0722), channels, strict=True)
        )

    paper = luminance("section", "backgroundColor")
    assert (paper > 0.5) == (scheme == "light")
    for ink in [("h3", "color"), ("dt", "color"), ("a", "color"), (".bad", "color"), ("text", "fill")]:
        darker, lighter = sorted([paper, luminance(*ink)])
        assert (lighter + 0.05) / (darker + 0.05) >= 4.5  # WCAG's level AA


def test_finished_samples_keep_their_charts_when_a_failed_one_is_made_good(cohort, real_set, show, tmp_path):
    command, out = cohort[0], shutil.copytree(cohort[1], tmp_path / "out")
    before = show(out).locator("#sample-2").inner_html()
    sheet = (cohort[1].with_name("sheet.csv")).read_text()
    mended = sheet.replace(
        str(cohort[1].with_name("<b>.fq.gz")),
        str(shutil.copy(real_set("na12878-small") / "reads_2.fq.gz", tmp_path)),
    )
    (tmp_path / "sheet.csv").write_text(mended)
    command = [*with_other(command, "--samples", tmp_path / "sheet.csv"), "-o", out]
    mpiseq(*command)
    tab = show(out)
    assert texts(tab, ".state")[0] == "Complete" and table(tab, "#samples")["late"]["Reads"] == "881"
    assert tab.locator("#sample-1").inner_html() == before

    written, results = (out / "report.html").stat().st_mtime_ns, tab.locator("#results").inner_html()
    assert "Nothing to do" in mpiseq(*command).stderr
    assert (out / "report.html").stat().st_mtime_ns == written
    (out / "report.html").unlink()
    mpiseq(*command)
    tab = show(out)
    assert tab.locator("#results").inner_html() == results and tab.locator(".launch").count() == 2


def test_the_timeline_shows_a_killed_launch(simulated, show, tmp_path):
    command = ["align", *reads_of(simulated), "--chunk-bases", "200k", "-o", tmp_path, "-n", 2]
    with jobs.running(*command) as job:
        jobs.wait_for(lambda: jobs.finished_tasks(tmp_path, "align") >= 2, job)
        os.kill(read_status(tmp_path).root_pid, signal.SIGKILL)
        assert job.wait(jobs.TIMEOUT) == 0
    tab = show(tmp_path)
    assert "in 2 launches" in texts(tab, "header")[0]
    assert "cut short" in table(tab, ".launch:nth-of-type(1)")["align"]["CPU time"]
    tasks = run_json(tmp_path)["stages"]["align"]["tasks"]
    assert table(tab, ".launch:nth-of-type(2)")["align"]["Tasks"] == str(tasks)


def test_files_and_starting_over(show, tmp_path):
    names, out = [os.fsdecode(b"caf\xe9"), MARKUP, "report"], tmp_path / "out"
    for name in names:
        (tmp_path / name).write_text("" if name == MARKUP else "x" * 1500)
    command = [
        "map",
        "--command",
        "grep x {input}",
        "--retries",
        0,
        "-o",
        out,
        *(tmp_path / name for name in names),
    ]
    error_of(*command)
    rows = table(show(out), "#samples")
    assert "Failed." in rows[str(tmp_path / MARKUP)]["Output"]
    assert rows[f"{tmp_path}/caf\\udce9"] == {"Output": "caf\\udce9.out", "Size": "1.5 kB"}
    error_of(*command, "--restart")
    assert show(out).locator(".launch").count() == 1
    assert "report.html" in error_of(*command, "--suffix", ".html", "--restart", status=2)


def test_a_search_shows_its_taxonomy(mixture, screening, show, tmp_path):
    mpiseq(*search(*mixture, tmp_path, "-evalue 1e-5"), *screening)
    tab = show(tmp_path)
    taxa = table(tab, "#taxa")
    assert list(taxa["Homo sapiens"].values()) == ["species", "9606", "expected", "30", "60.00%", ""]
    assert sum(int(taxon["Queries"]) for taxon in taxa.values()) == 45
    assert {"expected 30 (60.00%)", "foreign 15 (30.00%)", "unidentified 5 (10.00%)"} < set(
        texts(tab, ".key")
    )


def test_size_is_bounded_at_any_number_of_samples_ranks_and_launches(cohort, show, tmp_path):
    finished = Ledger(cohort[1] / FILE_NAME).results("S", "gather")["outputs"]
    assert len(json.dumps(finished["summary"])) < 10_000
    outcomes = {f"s{number}": finished for number in range(1500)} | {"last": "no good " * 100_000}
    content = page.render(page.Report(outcomes, ["run"], {}, launches_of(tmp_path, 11, 1024)))
    assert len(content) < 12_000_000
    (tmp_path / "report.html").write_bytes(content)
    tab = show(tmp_path)
    assert texts(tab, ".state") == ["1 of 1,501 failed"] and "the last 8 of 11" in texts(tab, "header")[0]
    assert "1,000 of 1,501" in texts(tab, "#results > p")[0]
    assert next(iter(table(tab, "#samples"))) == "last" and tab.locator(".sample").count() == 999
    assert not tab.locator("#sample-9").is_visible()
    tab.get_by_role("link", name="s7", exact=True).click()
    assert tab.locator("#sample-9").is_visible()
    assert tab.locator(".launch").count() == MOST_LAUNCHES
    assert tab.locator(".launch .align path").first.get_attribute("d").count("M") == MOST_ROWS
    row = table(tab, ".launch:nth-of-type(1)")["call"]
    assert (row["Busy"], row["Least and most busy rank"]) == ("75%", "50% \N{EN DASH} 100%")
