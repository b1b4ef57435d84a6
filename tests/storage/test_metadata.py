"""A model remembers when and how it was made."""

import pickle
from datetime import UTC, datetime, timedelta
from importlib.metadata import version

import numpy as np
import pytest

from ease_native import EASE
from tests.oracle import T


def test_a_fit_records_its_date_and_version(known):
    created = datetime.fromisoformat(known.metadata_["created"])
    assert timedelta(0) <= datetime.now(UTC) - created < timedelta(hours=1)
    assert known.metadata_["version"] == version("ease-native")
    assert "updated" not in known.metadata_
    assert known.partial_fit(T).metadata_["updated"] >= known.metadata_["created"]


def test_annotations_outlast_everything_but_a_new_fit(known, tmp_path):
    known.annotate(shop={"floors": (1, np.int64(2))}).save(tmp_path / "m.npz", include_users=False)
    known.metadata_["shop"].clear()  # only a copy
    for model in (
        EASE.load(tmp_path / "m.npz"),
        pickle.loads(pickle.dumps(known)),
        known.prune(1).densify(),
        known.partial_fit(T).forget(users=[0]),
    ):
        assert model.metadata_["shop"] == {"floors": [1, 2]}
    assert known.fit(T).metadata_.keys() == {"created", "version"}


def test_a_model_serves_as_it_was_annotated(known):
    known.annotate(serving={"exclude_seen": False})
    assert known.recommend([2], k=3).valid.all()
    assert not known.recommend([2], k=3, exclude_seen=True).valid.any()


def test_what_cannot_be_saved_is_refused_at_once(known):
    with pytest.raises(TypeError, match="numbers, text, lists and dicts, but not <object"):
        known.annotate(note=object())
    with pytest.raises(TypeError, match="serving must be a dict"):
        known.annotate(serving=True)
