"""The layout of ``--help``."""

import re

import pytest

from placer.cli.commands import COMMANDS


def parse_option_groups(help_text):
    """Return the first name of each option in ``help_text``, by the title of its group."""
    sections = re.findall(r"^(\w+ options|Options):\n((?:  .*\n)+)", help_text, re.MULTILINE)
    return {title: re.findall(r"^  (-[\w-]+)", body, re.MULTILINE) for title, body in sections}


def test_the_options_of_place_are_grouped(cli):
    help_text = cli("place", "--help").out
    assert help_text.startswith("Usage: placer place [OPTIONS] QUERY...\n")
    groups = parse_option_groups(help_text)
    assert groups["Input options"] == ["--db", "--counts", "--per-file"]
    assert groups["Analysis options"][0] == "--min-confidence"
    assert groups["Output options"][:2] == ["-o", "--format"]


@pytest.mark.parametrize("command", COMMANDS)
def test_each_option_of_a_long_list_is_in_its_group_once(cli, command):
    groups = parse_option_groups(cli(command, "--help").out)
    names = [name for members in groups.values() for name in members]
    assert "-h" in names and len(names) == len(set(names))
    assert set(groups.get("General options", [])) <= {"--threads", "--scheduler", "-h"}


def test_the_list_of_commands_truncates_no_summary(cli):
    command_list = cli("--help").out.partition("Commands:\n")[2]
    assert re.findall(r"^  (\S+)", command_list, re.MULTILINE) == list(COMMANDS)
    assert "..." not in command_list
