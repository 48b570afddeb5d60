"""The feature names of the taxon model, in column order.

model.json stores the same names, and does not load if they differ. The ranking features are
named in search/ranking.py. Logarithms are natural, and most add a small pseudocount.
"""

from placer.sequence.records import RANKS

NOVELTY_RANKS = ("order", "family", "genus")
"""The ranks at which the absence model says whether the reference lacks the query's taxon."""

LINEAGE_FEATURES = (
    *(f"is_{rank}" for rank in RANKS[:-1]),
    "is_unranked_below_family",
    "unranked_log_height_above_family",
    "unranked_log_depth",
    "log_reference_cluster_count",
    "log_cluster_count",
    "log_child_count",
    "log_parent_cluster_count",
    "log_parent_child_count",
    "parent_singleton_fraction",  # many children with one cluster suggest that more are absent
    "is_proper_subset",  # the reference has clusters outside the taxon
)
"""The position and sampling of a taxon in the reference, whatever the query."""

KMER_FEATURES = (
    "log_best_member_score",
    "log_member_to_outgroup_score",
    "log_mean_member_score_ratio",  # over the best member's score, as is the next
    "log_mean_reference_score_ratio",
    "vote_log_odds_power_2",  # the best clusters vote, weighted by this power of their scores
    "vote_log_odds_power_8",
)
"""The k-mer scores of the clusters inside and outside a taxon."""

ALIGNMENT_FEATURES = (
    "log_query_length",
    "log_query_to_member_length",
    "query_gc_fraction",
    "member_compared_fraction",
    "log_member_divergence",
    "log_outgroup_divergence_gap",
    "has_outgroup",
    "outgroup_compared_fraction",
    "has_sister",
    "sister_compared_fraction",
    *(
        f"{metric}.{name}"
        for metric in ("p_distance", "transversions")
        for name in (
            "log_query_member",  # each log_ratio is of a distance over this one
            "max_member_sister_log_ratio",
            "min_member_outgroup_log_ratio",
            "min_query_outgroup_log_ratio",
            *(
                f"{hit}.{name}"
                for hit in ("outgroup", "sister")
                for name in (
                    "query_log_ratio",
                    "member_log_ratio",
                    "stem_length",  # twice its branch in the tree of query, member and this hit
                    "query_minus_member",  # the difference of their distances to this hit
                )
            ),
        )
    ),
    *(
        f"{pairs}.{name}"
        for pairs in ("same_taxon_pairs", "different_taxon_pairs")
        for name in (
            "log_similar_count",  # pairs about as far apart as the query and the member
            "log_precedent_count",  # same-taxon pairs that are further apart; others, nearer
            "max_precedent_margin",
            "mean_log_ratio",
        )
    ),
)
"""Distances among the query and three hits, and among pairs of hits of different species.

The member is the best hit inside the taxon, and the outgroup the best outside it. The sister is
the best other hit inside the taxon but outside the candidate lineage's next taxon.
"""

SHORTLIST_FEATURES = (
    "log_hit_count",
    "log_min_weighted_distance",
    "log_query_branch_length",  # the part of the query's distances that kriging does not explain
    "member_kriging_weight",
    "member_transversion_kriging_weight",
    "parent_kriging_weight",
    "member_hit_fraction",
    "ranking_log_odds",  # the ranking model's probability inside the taxon, over that outside it
    "log_sibling_ranking_probability",  # in the parent's other children
    "log_member_weighted_distance",
    "outgroup_weighted_log_ratio",
    "precedents.log_same_taxon_count",  # hits that share their taxon of this rank with another
    "precedents.further_log_odds",  # those further from it than the query is from the member
    "precedents.same_taxon_log_ratio",
    "precedents.log_different_taxon_count",
    "precedents.nearer_log_odds",  # hits that are nearer than that to another taxon
    "precedents.different_taxon_log_ratio",
)
"""Sums over all aligned hits, and their site-weighted distances. See search/ranking.py."""

TAXON_FEATURES = (*LINEAGE_FEATURES, *KMER_FEATURES, *ALIGNMENT_FEATURES, *SHORTLIST_FEATURES)
"""Whether the query belongs to a taxon, given its parent. See classify/taxon_features.py."""
