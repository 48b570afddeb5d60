"""Count tables as spreadsheets save them give every read once, or an error that names the cell."""

import pytest

from placer.errors import InputError
from placer.io.count_tables import read_count_table
from placer.io.sequences import read_genomes

FIRST, SECOND, THIRD = (unit * 20 for unit in ("ACGT", "AACG", "CCGT"))
ASV_TABLE = f"ASV,sequence,beach,reef\nASV1,{FIRST},120,8\nASV2,{SECOND},0,3\n"
EXPECTED_COUNTS = {"ASV1": {"beach": 120, "reef": 8}, "ASV2": {"reef": 3}}


@pytest.mark.parametrize(
    "text",
    [
        "id,beach,reef\nASV1,120,8\nASV2,0,3\nTotal,120,11\n",
        "id,beach,reef\nTotal reads,120,11\nASV1,120,8\nASV2,0,3\n",
        "id,beach,reef,Grand Total\nASV1,120,8,128\nASV2,0,3,3\nGrand Total,120,11,131\n",
        "sample,ASV1,ASV2,Sum\nbeach,120,0,120\nreef,8,3,11\nSum,128,3,131\n",
    ],
)
def test_totals_are_neither_features_nor_samples(text, save):
    matrix = read_count_table(save(text), EXPECTED_COUNTS)
    assert list(matrix.feature_ids) == ["ASV1", "ASV2"]
    assert matrix.sample_names == ("beach", "reef")
    assert matrix.counts.toarray().tolist() == [[120, 8], [0, 3]]


@pytest.mark.parametrize(
    "text",
    [
        f"{ASV_TABLE}Total,,120,11\n",
        f"{ASV_TABLE},TOTAL,120,11\n",
        f"sample,{FIRST},{SECOND}\nbeach,120,0\nreef,8,3\nTotal,128,3\n",
    ],
)
def test_a_table_of_sequences_loses_its_row_of_totals(text, save):
    assert {item.id: dict(item.counts) for item in read_genomes(save(text))} == EXPECTED_COUNTS


def test_a_sample_with_thousands_points_is_refused_not_dropped(save):
    rows = [f"ASV1;{FIRST};25.000;1", f"ASV2;{SECOND};1.519;0", f"ASV3;{THIRD};12;5"]
    path = save("\n".join(["ASV;sequence;beach;reef", *rows]))
    message = "line 2 has '25.000' in the column 'beach'"
    (failure,) = read_genomes(path)
    assert message in failure.reason
    with pytest.raises(InputError, match=message):
        read_count_table(path, EXPECTED_COUNTS)


def test_a_column_of_measurements_is_not_a_sample(save):
    rows = [f"ASV1,{FIRST},9,1.234", f"ASV2,{SECOND},4,2.5", f"ASV3,{THIRD},1,3"]
    items = read_genomes(save("\n".join(["ASV,sequence,beach,entropy", *rows])))
    assert [dict(item.counts) for item in items] == [{"beach": 9}, {"beach": 4}, {"beach": 1}]
