"""The manual's examples print what they show, its links resolve, and it names every option."""

import os
import random
import re
import subprocess
import sys
from pathlib import Path

import pytest

import placer
from placer.cli.commands import COMMANDS
from placer.models.taxon import load_placement_model
from placer.report import serializer
from tests.ncbi.server import serve_mock_ncbi

ROOT = Path(__file__).parents[1]
PAGES = [*ROOT.glob("*.md"), *sorted(ROOT.glob("docs/*.md")), ROOT / "reference_db/README.md"]
CONFIDENCE = re.compile(r">?(?<![\d.])(\d+)%")
"""Identities have a decimal, and must match exactly."""
MAX_CONFIDENCE_DRIFT = 8
"""The percentage points by which retraining may change a confidence shown in the manual."""


def read_page(page):
    return (ROOT / page).read_text("utf-8")


def find_code_blocks(page, language):
    return re.findall(f"```{language}\n(.*?)```", read_page(page), re.DOTALL)


def matches_output(output, expected):
    """Return whether ``output`` contains ``expected``, ignoring wrapping and confidence drift."""
    parts = CONFIDENCE.split(" ".join(expected.split()))
    match = re.search(CONFIDENCE.pattern.join(map(re.escape, parts[::2])), " ".join(output.split()))
    return bool(match) and all(
        abs(int(actual_percent) - int(expected_percent)) <= MAX_CONFIDENCE_DRIFT
        for actual_percent, expected_percent in zip(match.groups(), parts[1::2], strict=True)
    )


def test_only_small_confidence_drift_is_tolerated():
    expected = "Bos 97% (99.2% identical)"
    assert matches_output("The genus Bos  >99%\n(99.2% identical).", expected)
    assert not matches_output("Bos 80% (99.2% identical)", expected)
    assert not matches_output("Bos 97% (99.1% identical)", expected)
    assert not matches_output("Sus 97% (99.2% identical)", expected)


@pytest.fixture
def run_script(tmp_path, monkeypatch):
    """Run a script in a temporary directory that links to the repository's example data."""
    (tmp_path / "reference_db").symlink_to(ROOT / "reference_db")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)

    def run_bash(script):
        command = ["bash", "-eo", "pipefail", "-c", script]
        result = subprocess.run(command, text=True, capture_output=True, stdin=subprocess.DEVNULL)
        assert result.returncode == 0, result.stderr
        return result.stdout

    return run_bash


def test_the_readme_example_names_a_species(run_script):
    output = run_script(find_code_blocks("README.md", "sh")[0].rpartition("&& .venv/bin/")[2])
    assert matches_output(output, find_code_blocks("README.md", "text")[0]), output
    assert re.search(r"species +Caretta caretta +\d+%\n", output)


def test_the_guide_prints_what_it_shows(run_script):
    steps = re.findall(
        r"```sh\n(.*?)```(?:\s*```text\n(.*?)```)?", read_page("docs/guide.md"), re.S
    )
    assert [expected for _, expected in steps if expected] == find_code_blocks(
        "docs/guide.md", "text"
    )
    for script, expected in steps:
        output = run_script(script)
        assert matches_output(output, expected), output
        for name in re.findall(r"(?:-o|--html|--neighbours|--consensus|--ledger) (\S+)", script):
            assert Path(name).stat().st_size > 300

    names = {}
    exec(find_code_blocks("docs/format.md", "python")[0], names)  # it reads the guide's database
    assert names["matrix"].ndim == 2


def test_the_python_example_runs(run_script, capsys):
    exec(find_code_blocks("docs/reference.md", "python")[0], {})
    assert "JX454983.1 Caretta caretta 99." in capsys.readouterr().out
    assert Path("report.html").exists() and Path("turtles.svg").exists()


def add_synthetic_parasites(ncbi):
    rng = random.Random(0)

    def mutate_sequence(sequence, rate):
        return "".join(rng.choice("ACGT") if rng.random() < rate else base for base in sequence)

    ancestor = mutate_sequence("A" * 6000, 1)
    for number, genus in enumerate(("Plasmodium", "Leucocytozoon", "Haemoproteus")):
        lineage = [("domain", "Eukaryota"), ("order", "Haemosporida"), ("genus", genus)]
        founder = mutate_sequence(ancestor, 0.1)
        for id in f"AY7331{number}1.1", f"AY7331{number}2.1":
            ncbi.add_record(id, mutate_sequence(founder, 0.03), f"{genus} sp. {id}", lineage)
    for id in "AY733086.1", "NC_012423.1":
        ncbi.add_record(id, founder, "Haemoproteus sp. jb1.JA27", lineage)


@pytest.mark.parametrize("parasites", ["synthetic", "real"])
def test_the_showcase_classifies_haemoproteus(parasites, run_script, request):
    (script,) = [block for block in find_code_blocks("README.md", "sh") if "placer fetch" in block]
    with serve_mock_ncbi() as ncbi:
        if parasites == "real":
            ncbi.add_haemosporidians(request.getfixturevalue("shared_data"))
        else:
            add_synthetic_parasites(ncbi)
        output = run_script(script)
    verdict = " ".join(output.rpartition("NC_012423.1: ")[2].partition("\n\n")[0].split())
    assert "AY733086.1" in verdict and "Haemoproteus" in verdict
    assert Path("report.html").exists()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_resolve(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", read_page(page)):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", read_page(path).lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings]


def test_every_picture_is_shown_and_every_page_that_the_source_cites_exists():
    manual = "".join(map(read_page, PAGES))
    assert [path for path in ROOT.glob("docs/images/*") if f"/{path.name})" not in manual] == []
    source = "".join(map(read_page, [*ROOT.glob("placer/**/*.py"), *ROOT.glob("scripts/**/*.py")]))
    assert all((ROOT / page).exists() for page in re.findall(r"docs/[\w-]+\.md", source))


@pytest.mark.parametrize("command", COMMANDS)
def test_the_reference_has_every_option(command, cli):
    shared, *sections = re.split(r"^### ", read_page("docs/reference.md"), flags=re.MULTILINE)
    (command_section,) = [section for section in sections if section.startswith(f"{command}\n")]
    option = r"(?<![\w-])--?[a-z][a-z-]*"
    listed = re.findall(r"^  (-.*?)(?:  |$)", cli(command, "--help").out, re.MULTILINE)
    options = set(re.findall(option, " ".join(listed)))
    assert "--help" in options
    assert options - set(re.findall(option, shared + command_section)) == {"-h"}


def test_the_reference_has_every_public_name_and_column():
    quoted = set(
        re.findall(r"\w+", " ".join(re.findall(r"`(.+?)`", read_page("docs/reference.md"))))
    )
    names = {
        *placer.__all__,
        *serializer.PLACEMENT_COLUMNS,
        *serializer.READ_COLUMNS,
        *serializer.FINDING_COLUMNS,
    }
    assert names - quoted == set()


def test_the_model_card_has_the_shipped_sizes():
    model, card = load_placement_model(), read_page("docs/model-card.md")
    first_width, second_width, _ = (layer.shape[2] for layer in model.network.layers)
    assert f"on {model.ranking_weights.shape[1]} features" in card
    assert f"layers of {first_width} and {second_width} units" in card


def test_the_changelog_starts_with_this_version():
    assert re.findall(r"^## (.*)", read_page("CHANGELOG.md"), re.MULTILINE)[0] == placer.__version__
