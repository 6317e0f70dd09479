import numpy as np
import pytest

from packline.audit import neighbours
from packline.audit.labels import rank_labels


def unit(vectors):
    return (vectors / np.linalg.norm(vectors, axis=1, keepdims=True)).astype(np.float16)


def clustered(sizes, spread=1.0):
    random, classes = np.random.default_rng(0), np.repeat(np.arange(len(sizes)), sizes)
    return random.normal(size=(len(sizes), 64))[classes] + spread * random.normal(
        size=(len(classes), 64)
    ), classes


@pytest.mark.parametrize("most_exact", [50_000, 100])
def test_copies_outrank_pictures_that_are_only_of_a_kind(monkeypatch, most_exact):
    monkeypatch.setattr(neighbours, "MOST_EXACT", most_exact)
    monkeypatch.setattr(neighbours, "_BATCH", 128)
    (loose, _), noise = clustered([300, 300]), np.random.default_rng(1).normal(size=(61, 64))
    alike = noise[60] + 0.5 * noise[:50]
    vectors = unit(np.vstack([loose, alike, loose[:10] + 0.6 * noise[50:60], -loose[:300].mean(0)]))
    found, wholes = neighbours.find_neighbours(vectors), np.arange(len(vectors))
    assert {pair[:2] for pair in neighbours.rank_copies(found, wholes, 10)} == {
        (n, 650 + n) for n in range(10)
    }
    assert neighbours.rank_outliers(found, 5)[0][0] == 660
    wholes[650] = 0
    assert (0, 650) not in [pair[:2] for pair in neighbours.rank_copies(found, wholes, 100)]


@pytest.mark.parametrize(("copies", "others"), [(1, 0), (2, 0), (2, 1), (30, 100)])
def test_identical_pictures_pair_however_many_there_are(copies, others):
    rest, _ = clustered([others + 1])
    vectors = unit(np.vstack([*[rest[:1]] * copies, rest[1:]]))
    pairs = neighbours.rank_copies(neighbours.find_neighbours(vectors), np.arange(len(vectors)), 1000)
    assert {one for *pair, score in pairs for one in pair if score > 0.98} == set(
        range(copies * (copies > 1))
    )


def test_changed_labels_come_first_and_a_rare_class_is_no_suspect(monkeypatch):
    monkeypatch.setattr(neighbours, "_BATCH", 100)
    vectors, truth = clustered([500, 300, 12, 2, 5])
    given = truth.copy()
    given[:5], given[500:505], given[-5:] = 1, 0, -1
    near = neighbours.find_neighbours(unit(vectors))
    suspects = rank_labels(unit(vectors), near, given, 100)
    assert {one.number: one.suggested for one in suspects} == {
        n: truth[n] for n in (*range(5), *range(500, 505))
    }
    assert rank_labels(unit(vectors), near, np.zeros_like(given), 100) == []
