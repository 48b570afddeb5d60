import json
from dataclasses import replace

import numpy as np
import pytest

from placer.builder.open_database import open_reference
from placer.maps.cgr import compute_cgr
from placer.maps.dssim import compute_dssim
from placer.maps.mds import fit_map
from placer.sequence.encoding import reverse_complement
from placer.workflows.build import build_db
from scripts.benchmarks import paper
from scripts.benchmarks.paper import data as paper_data
from tests.ncbi.conftest import ncbi  # noqa: F401 (a loopback server stands in for NCBI)
from tests.ncbi.server import SEQUENCES


@pytest.fixture(scope="module")
def protists(shared_data, tmp_path_factory):
    """The paper's protists, and a directory with Haemoproteus separate from the others."""
    lines = (shared_data / "paper" / "protista.map.tsv").read_text().splitlines()[1:]
    requested_ids = [line.split("\t")[1].partition(".")[0] for line in lines]
    files = shared_data / "reference.fasta.xz", shared_data / "reference.tsv"
    genomes = paper_data.read_labelled_genomes(*files, requested_ids)
    published = paper_data.read_published_map(shared_data / "paper", "protista", genomes)
    directory = tmp_path_factory.mktemp("protists")
    paper.write_protists(published, genomes, directory)
    for strand in ("auto", "as-given"):
        table = directory / "others.tsv"
        build_db([directory / "others.fasta"], directory / strand, taxonomy=table, strand=strand)
    return published, [genomes[accession] for accession in published.accessions], directory


def run_place(cli, directory, strand, *options):
    arguments = ["--db", directory / strand, "--strand", strand, "--format", "json", *options]
    (result,) = json.loads(cli("place", directory / "query.fasta", *arguments).out)["results"]
    return result


def test_haemoproteus_is_a_haemosporidian_on_the_reverse_strand(cli, protists):
    result = run_place(cli, protists[2], "auto")
    assert (result["status"], result["strand"]) == ("placed", "-")
    assert "Haemosporida" in [call["name"] for call in result["lineage"]]
    assert result["neighbours"][0]["accession"].startswith("NC_012425")
    assert result["neighbours"][0]["dssim"] == pytest.approx(0.063, abs=0.0005)


def test_as_deposited_it_is_nearest_to_babesia_as_in_the_paper(cli, protists):
    result = run_place(cli, protists[2], "as-given", "--rank-by", "dssim")
    assert result["strand"] == "+"
    assert result["neighbours"][0]["organism"].startswith("Babesia bovis")


def test_the_genomes_can_come_from_ncbi(tmp_path):
    (tmp_path / "paper").mkdir()
    (tmp_path / "paper" / "accessions.tsv").write_text("id\taccession\n1\tNC_000001\n")
    (genome,) = paper_data.load_paper_genomes(tmp_path, tmp_path / "download").values()
    assert genome.sequence.decode() == SEQUENCES["NC_000001.1"]
    assert ("family", "Muridae") in genome.lineage


def test_the_protists_map_is_the_authors(protists):
    published, members, _ = protists
    coordinates = fit_map(paper_data.compute_distances(members, members)).coordinates
    assert (abs(paper.correlate_axes(coordinates, published.coordinates)) >= 0.98).all()


def test_stored_distances_are_used_only_for_genomes_on_the_same_strand(protists):
    _, members, directory = protists
    members = [
        replace(members[0], sequence=reverse_complement(members[0].sequence)),
        *members[1:20],
    ]
    images = np.stack([compute_cgr(genome.sequence, 9) for genome in members])
    expected = compute_dssim(images, images)
    for stored in (None, open_reference(directory / "auto")):
        assert np.array_equal(paper_data.compute_distances(members, members, stored), expected)
        assert np.array_equal(
            paper_data.compute_distances(members[:9], members, stored), expected[:9]
        )
