import numpy as np
import pytest
from genomes import genes

import evocontrol as ec
from evocontrol.controllers.networks.genomes import Genomes
from evocontrol.search.neat.breeding import GenomeBreeder
from evocontrol.search.neat.settings import STRUCTURAL
from evocontrol.search.neat.speciation import distances, speciate

SPACE = ec.NetworkSpace(3, 2, activations=["tanh", "sin"], recurrent=True)
STILL = dict.fromkeys([*STRUCTURAL, "mutate_weights", "mutate_crossed"], 0)


@pytest.fixture(scope="module")
def grown():
    """Related genomes of many shapes."""
    searcher, rng = ec.NEAT(60, add_node=0.2, toggle_link=0.1, restart=None).start(SPACE), np.random.default_rng(0)
    for _ in range(20):
        searcher.tell(rng.random(len(searcher.ask())))
    return searcher.ask()


def by_marking(row):
    return {gene[:3]: gene[3:] for gene in genes(row)}


def bred(rows, mothers, fathers, **settings):
    breeder = GenomeBreeder(ec.NEAT(**{**STILL, **settings}), SPACE, np.random.default_rng(0))
    children = breeder.children(Genomes.from_rows(rows), np.array(mothers), np.array(fathers), copies=0)
    return list(map(by_marking, children.rows()))


def test_crossover_aligns_markings_and_keeps_the_mothers_structure(grown):
    fathers = np.roll(np.arange(60), 30)
    from_father, stayed_disabled = [], []
    for number, child in enumerate(bred(grown, range(60), fathers, blend=0)):
        mother, father = by_marking(grown[number]), by_marking(grown[fathers[number]])
        assert child.keys() == mother.keys()
        for marking, (trait, value) in child.items():
            if marking not in father:
                assert (trait, value) == mother[marking]
                continue
            assert value in (mother[marking][1], pytest.approx(father[marking][1]))
            from_father.append(value != mother[marking][1])
            if marking[0] and mother[marking][0] + father[marking][0] < 2:
                stayed_disabled.append(not trait)
            elif marking[0]:
                assert trait
    assert np.mean(from_father) == pytest.approx(0.5, abs=0.1)
    assert np.mean(stayed_disabled) == pytest.approx(0.75, abs=0.1)


def test_a_blend_lies_on_the_line_through_its_parents(grown):
    mother, father = by_marking(grown[0]), by_marking(grown[-1])
    common = [marking for marking in mother if marking in father and mother[marking][1] != father[marking][1]]
    shares = np.array(
        [
            [(child[m][1] - mother[m][1]) / (father[m][1] - mother[m][1]) for m in common]
            for child in bred(grown, [0] * 50, [59] * 50, blend=1, weight_limit=1e6)
        ]
    )
    assert len(common) > 2 and np.allclose(shares, shares[:, :1])
    assert -1 <= shares.min() < -0.5 and 0.5 < shares.max() <= 1


def test_the_same_split_gets_the_same_marking_within_a_generation():
    parent = ec.NEAT().start(SPACE).ask()[:1]
    before, nodes = by_marking(parent[0]), {}
    for child in bred(parent, [0] * 80, [0] * 80, add_node=1):
        (split,) = [marking for marking in before if child[marking] != before[marking]]
        (node,) = [target for source, target, _ in child.keys() - before.keys() if not source]
        assert child[split] == (0, before[split][1]) and len(child) == len(before) + 3
        assert child[split[0], node, False] == (1, 1.0) and child[node, split[1], False] == before[split]
        assert nodes.setdefault(split, node) == node
    assert len(set(nodes.values())) == len(nodes) == 6


def test_a_new_twin_leaves_the_steady_gain_as_it_was():
    parent = ec.NEAT().start(SPACE).ask()[:1]
    before, twins = by_marking(parent[0]), 0
    for child in bred(parent, [0] * 40, [0] * 40, add_link=1, recurrent_share=1):
        ((source, target, _),) = child.keys() - before.keys()
        if (plain := (source, target, False)) in before:
            twins += 1
            assert child[plain][1] + child[source, target, True][1] == pytest.approx(before[plain][1])
    assert twins > 10


@pytest.mark.parametrize("change", ["remove_link", "remove_node", "toggle_link", "change_activation"])
def test_each_change_does_only_what_it_says(grown, change):
    changed = 0
    for row, child in zip(grown, bred(grown, range(60), range(60), **{change: 1}), strict=True):
        parent = by_marking(row)
        lost = parent.keys() - child.keys()
        altered = [marking for marking in child if child[marking] != parent[marking]]
        changed += bool(lost or altered)
        if change == "remove_node":
            nodes = [target for source, target, _ in lost if not source]
            assert len(nodes) <= 1 and not altered
            assert lost == {marking for marking in parent if set(marking[:2]) & set(nodes)}
        else:
            touched, other = (list(lost), altered) if change == "remove_link" else (altered, lost)
            assert len(touched) <= 1 and not other
            assert all(bool(marking[0]) == ("link" in change) for marking in touched)
    assert changed > 15


def plain_distance(first, second):
    a, b = by_marking(first), by_marking(second)
    unmatched = len(a.keys() ^ b.keys()) / max(1, len(a) / 20, len(b) / 20)
    return unmatched + 0.4 * np.mean([abs(a[marking][1] - b[marking][1]) for marking in a.keys() & b.keys()])


def test_distances_follow_the_formula(grown, monkeypatch):
    monkeypatch.setattr("evocontrol.search.neat.speciation.TABLE_CELLS", 500)
    table = distances(Genomes.from_rows(grown), Genomes.from_rows(grown[::9]), ec.NEAT())
    assert np.allclose(table, [[plain_distance(row, other) for other in grown[::9]] for row in grown], atol=1e-5)


@pytest.mark.parametrize("threshold", [2.0, 8.0])
def test_a_genome_joins_the_nearest_species_or_one_that_a_stray_founded(grown, threshold):
    known = grown[[3, 40]]
    species = speciate(Genomes.from_rows(grown), Genomes.from_rows(known), threshold, 60, ec.NEAT())
    for row, home in zip(grown, species, strict=True):
        apart = [plain_distance(row, other) for other in known]
        assert home == np.argmin(apart) if min(apart) < threshold else home >= 2
    assert species.max() > 2
    for home in range(2, species.max() + 1):
        members = grown[species == home]
        assert any(all(plain_distance(row, founder) < threshold for row in members) for founder in members)
    assert speciate(Genomes.from_rows(grown), None, threshold, 3, ec.NEAT()).max() == 2
