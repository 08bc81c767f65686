import numpy as np
import pytest

from evocontrol.controllers.genes import Gene
from evocontrol.search.space import Space

SPACE = Space(
    [
        (-0.1, 0.7),
        Gene("log", 0.01, 100, log=True),
        Gene("negative", -1000, -0.1, log=True),
        Gene("free", 0, 2, bounded=False, start=5),
        Gene("free log", 1, 4, log=True, bounded=False),
    ]
)
LOW, HIGH = np.array([(gene.low, gene.high) for gene in SPACE.genes]).T


def test_the_guess_is_each_start_or_the_middle_of_its_scale():
    assert SPACE.guess() == pytest.approx([0.3, 1, -10, 5, 2])


def test_any_point_decodes_to_finite_genes_within_their_bounds():
    points = np.random.default_rng(0).standard_cauchy((5000, 5)) * 100
    genes = SPACE.decode(points)
    assert ((genes >= LOW) & (genes <= HIGH))[:, :3].all()
    assert np.array_equal(genes[:, 3], 2 * points[:, 3])
    assert np.isfinite(genes.astype(np.float32)).all()
    assert (genes[:, 4].astype(np.float32) > 0).all()


def test_decoding_undoes_encoding_up_to_the_bounds():
    genes = np.vstack([LOW, HIGH, SPACE.unscale(np.random.default_rng(0).random((500, 5)))])
    assert SPACE.decode(SPACE.encode(genes)) == pytest.approx(genes, rel=1e-12)


def test_decoding_has_no_jump_and_no_kink():
    points = np.linspace(-3, 3, 60_001)
    slopes = np.diff(Space([(0, 1)]).decode(points[:, None])[:, 0]) / np.diff(points)
    assert np.abs(slopes).max() == pytest.approx(1)
    assert np.abs(np.diff(slopes)).max() < 0.002


def test_a_candidate_is_moved_only_where_it_cannot_be_searched():
    assert SPACE.nearest([9, 0, 3, -7, 50]).tolist() == [0.7, 0.01, -0.1, -7, 50]
    assert SPACE.nearest([0, 1, -1, 0, -2])[4] == 1
