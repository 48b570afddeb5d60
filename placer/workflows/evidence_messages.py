"""The sentences about alignments and domestic animals."""

from collections.abc import Sequence

from placer.classify.results import SpeciesMatch

_DOMESTIC_AND_WILD_FORMS = {
    ("Canis lupus", "Canis familiaris"): "a dog from a wolf",
    ("Sus scrofa", "Sus domesticus"): "a domestic pig from a wild boar",
    ("Felis catus", "Felis silvestris", "Felis lybica"): "a domestic cat from a wildcat",
    ("Mustela putorius", "Mustela furo"): "a ferret from a polecat",
    ("Oryctolagus cuniculus",): "a domestic rabbit from a wild one",
    ("Capra hircus", "Capra aegagrus"): "a domestic goat from a wild goat",
    ("Ovis aries", "Ovis orientalis", "Ovis gmelini"): "a domestic sheep from a mouflon",
    ("Bos grunniens", "Bos mutus"): "a domestic yak from a wild one",
    ("Bos frontalis", "Bos gaurus"): "a gayal from a gaur",
    ("Bos javanicus",): "Bali cattle from a banteng",
    ("Bubalus bubalis", "Bubalus arnee"): "a domestic water buffalo from a wild one",
    ("Rangifer tarandus",): "a herded reindeer from a wild one",
    ("Equus caballus", "Equus ferus", "Equus przewalskii"): "a domestic horse from a wild one",
    ("Equus asinus", "Equus africanus"): "a donkey from an African wild ass",
    ("Lama glama", "Lama guanicoe"): "a llama from a guanaco",
    ("Vicugna pacos", "Vicugna vicugna"): "an alpaca from a vicuna",
    ("Gallus gallus",): "a chicken from a red junglefowl",
    ("Meleagris gallopavo",): "a domestic turkey from a wild one",
    ("Anas platyrhynchos",): "a domestic duck from a mallard",
    ("Cairina moschata",): "a domestic Muscovy duck from a wild one",
    ("Anser anser",): "a domestic goose from a greylag goose",
    ("Anser cygnoides",): "a domestic goose from a swan goose",
    ("Columba livia",): "a domestic pigeon from a rock dove",
}
"""The species names of a domestic animal and of its living wild ancestor."""
_FORMS_BY_SPECIES = {
    species: forms for names, forms in _DOMESTIC_AND_WILD_FORMS.items() for species in names
}


def format_domestic_caveat(matches: Sequence[SpeciesMatch]) -> str:
    """Return a sentence if one of ``matches`` has a domestic and a wild form, and otherwise "".

    >>> format_domestic_caveat([SpeciesMatch("Canis lupus", 100, 1)])
    'This match does not distinguish a dog from a wolf.'
    """
    for match in matches:
        if forms := _FORMS_BY_SPECIES.get(match.species):
            return f"This match does not distinguish {forms}."
    return ""


def format_separation(match: str, other: str, match_count: int, other_count: int) -> str:
    """Return the sentence on the sites that separate the records of ``match`` and ``other``.

    The query has the base of ``match`` at ``match_count`` sites, and that of ``other`` at
    ``other_count``.
    """
    if not (total := match_count + other_count):
        return f"No compared site favours either of these records of {match} and {other}."
    sites = "1 site separates" if total == 1 else f"{total:,} sites separate"
    return (
        f"Where the query agrees with one of them, {sites} these records of {match} and {other}: "
        f"{match_count:,} for the first, and {other_count:,} for the second."
    )


def format_column_selection(shown_count: int, differing_count: int, is_full: bool) -> str:
    """Return the sentence on which columns of an alignment are shown; all if ``is_full``."""
    if is_full:
        selection = "All columns are shown."
    elif not differing_count:
        return "No column differs. Add --full-alignments to show every column."
    elif shown_count < differing_count:
        selection = (
            f"Of {differing_count:,} differing columns, {shown_count:,} are shown, with priority "
            "for the upper records; --full-alignments shows every column."
        )
    else:
        selection = "Only differing columns are shown; --full-alignments shows every column."
    return (
        f"{selection} Positions are in the query as given. A dot is the query's base, a dash is a "
        "gap, and a blank is not aligned."
    )
