"""The paper's protocol, on small files in the formats of its three data sets."""

import numpy as np
import pytest

from benchmarks.accuracy import paper
from tests.oracle import interactions, textbook

RATINGS = interactions(400, 60, kind="ratings", density=0.8).toarray().astype(int)


def write_movielens(folder):
    rows = (f"{u},{i},{RATINGS[u, i] - (i % 2) / 2},1112486027\n" for u, i in np.argwhere(RATINGS))
    (folder / "ratings.csv").write_text("userId,movieId,rating,timestamp\n" + "".join(rows))
    return RATINGS - np.arange(60) % 2 / 2 > 3.5


def film(i):
    rows = (f"{u},{RATINGS[u, i]},2005-09-06\n" for u in np.flatnonzero(RATINGS[:, i]))
    return f"{i}:\n{''.join(rows)}"


def write_netflix(folder):
    (folder / "training_set").mkdir()
    for i in range(60):
        (folder / "training_set" / f"mv_{i:07}.txt").write_text(film(i))
    return RATINGS > 3.5


def write_netflix_combined(folder):
    for part in (0, 1):
        text = "".join(map(film, range(30 * part, 30 * part + 30)))
        (folder / f"combined_data_{part + 1}.txt").write_text(text)
    return RATINGS > 3.5


def write_million_song(folder):
    rows = (f"{u:040}\t{i:018}\t{RATINGS[u, i]}\n" for u, i in np.argwhere(RATINGS))
    (folder / "train_triplets.txt").write_text("".join(rows))
    return (RATINGS > 0) & ((RATINGS > 0).sum(axis=0) >= 200)


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("ml-20m", write_movielens),
        ("netflix", write_netflix),
        ("netflix", write_netflix_combined),
        ("million-song", write_million_song),
    ],
)
def test_protocol(name, write, tmp_path, capsys):
    liked, experiment = write(tmp_path), paper.EXPERIMENTS[name]._replace(n_held_out=4)
    liked[liked.sum(axis=1) < experiment.min_items] = False
    train, test, histories = np.zeros((3, *liked.shape), bool)
    for matrix, table in zip(
        (train, test, histories), paper.prepare(experiment, tmp_path), strict=True
    ):
        matrix[table["user"].cast(int), table["item"].cast(int)] = True
    trained, tested = train.any(axis=1), test.any(axis=1)
    assert trained.sum() == liked.any(axis=1).sum() - 8
    assert tested.sum() == 4
    assert not (trained & tested).any()
    np.testing.assert_array_equal(train[trained], liked[trained])
    np.testing.assert_array_equal((test ^ histories)[tested], (liked & train.any(axis=0))[tested])
    np.testing.assert_array_equal(test.sum(axis=1), (test | histories).sum(axis=1) // 5)

    scores = histories @ textbook(train, experiment.regularization)
    top = np.argsort(-np.where(histories | ~train.any(axis=0), -np.inf, scores))[:, :20]
    recall = np.take_along_axis(test, top, 1).sum(axis=1)[tested] / test.sum(axis=1)[tested]
    assert paper.run(experiment, tmp_path)["capped_recall@20"] == pytest.approx(recall.mean())
    assert f"| {experiment.published[0]:.3f} |" in capsys.readouterr().out


def test_missing_files_are_named(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"holds no train_triplets\.txt"):
        paper.prepare(paper.EXPERIMENTS["million-song"], tmp_path)
