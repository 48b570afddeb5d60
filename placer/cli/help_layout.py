"""The layout of a command's ``--help``: its usage line, and its options in titled groups."""

from typing import Any, override

from typer.core import TyperCommand

OPTION_GROUPS = {
    "Input options": "--db --taxonomy --counts --table --refseq --taxon --ids --id --exclude "
    "--per-file",
    "Analysis options": "--min-confidence --checklist --library --rank-by --strand --exact -k "
    "--no-map",
    "Output options": "--output --format --extract --ids-of --top --details --full-alignments "
    "--html --community --consensus --neighbours --with-queries --alignment --newick --joint-tree "
    "--kraken --ledger --colour-by --title --light --scale --force",
}
"""The options of each group, in display order. Any other option is a general option."""
MIN_GROUPED_OPTION_COUNT = 8
"""A command with fewer options lists them under one heading."""


class GroupedHelpCommand(TyperCommand):
    """A command whose plain-text help lists its options by ``OPTION_GROUPS``.

    Typer groups options only through rich, whose import would slow every ``--help``.
    """

    @override
    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        """Return the words of the usage line, with each argument's ``metavar`` unchanged."""
        return ["[OPTIONS]", *(argument.metavar for argument in self._get_parameters(ctx)[0])]

    @override
    def format_options(self, ctx: Any, formatter: Any) -> None:
        """Write the arguments, then each non-empty group of options, to ``formatter``."""
        arguments, options = self._get_parameters(ctx)
        sections = {"Arguments": [(argument.metavar, argument.help) for argument in arguments]}
        for title, members in _group_options(options).items():
            sections[title] = [option.get_help_record(ctx) for option in members]
        for title, rows in sections.items():
            if rows:
                with formatter.section(title):
                    formatter.write_dl(rows, col_max=22)

    def _get_parameters(self, context: Any) -> tuple[list[Any], list[Any]]:
        """Return the command's positional arguments and its options."""
        parameters = self.get_params(context)
        arguments = [item for item in parameters if item.param_type_name == "argument"]
        return arguments, [item for item in parameters if item not in arguments]


def _group_options(options: list[Any]) -> dict[str, list[Any]]:
    """Return ``options`` by the title of their group."""
    if len(options) < MIN_GROUPED_OPTION_COUNT:
        return {"Options": options}
    groups = {
        title: [option for name in names.split() for option in options if name in option.opts]
        for title, names in OPTION_GROUPS.items()
    }
    grouped = [option for members in groups.values() for option in members]
    return groups | {"General options": [option for option in options if option not in grouped]}
