"""A few times far beyond all others are refused, and an honest gap is not."""

import numpy as np
import pandas as pd
import pytest

from ease_native import EASE
from ease_native.evaluation import split_time, tune
from tests.oracle import assert_same

COLUMNS = {"user": "user", "item": "item", "time": "time"}


def orders(count, start="2023-01-01", days=365):
    rng = np.random.default_rng(count)
    offsets = pd.to_timedelta(rng.integers(days * 24, size=count), unit="h")
    columns = {"user": rng.integers(50, size=count), "item": rng.integers(20, size=count)}
    return pd.DataFrame({**columns, "time": (pd.Timestamp(start) + offsets).as_unit("s")})


def with_stray(date, rows=(17,), data=None):
    data = orders(400) if data is None else data
    data.loc[list(rows), "time"] = np.datetime64(date, "s")
    return data


@pytest.mark.parametrize(
    "run",
    [
        lambda data: EASE(half_life=30).fit(data, **COLUMNS),
        lambda data: EASE(half_life=30).fit(orders(300), **COLUMNS).partial_fit(data[:20]),
        lambda data: split_time(data, horizon=14, **COLUMNS),
        lambda data: tune(data, **COLUMNS),
    ],
    ids=["fit", "partial_fit", "split_time", "tune"],
)
@pytest.mark.parametrize(
    ("date", "rows"),
    [("2042-03-04", [17]), ("2025-06-01", [17, 19]), ("9999-12-31", range(17, 60))],
)
def test_stray_times_are_refused_by_row_and_date(run, date, rows):
    with pytest.raises(ValueError, match=f"row 17 of (X|data) has the time {date}.* end at 2023"):
        run(with_stray(date, rows))


@pytest.mark.parametrize(("unit", "start"), [(1, 0), (86_400, 1.6e9), (86_400_000, 1.6e12)])
def test_stray_numbers(unit, start):
    data = orders(400).assign(time=np.arange(400) * unit + start)
    data.loc[17, "time"] = 7000 * unit + start
    data.loc[3, "time"] = 0  # an early stray does not hide the late one
    data.loc[5, "user"] = None  # rows that are left out still count in the row's number
    with pytest.warns(UserWarning, match="left out"), pytest.raises(ValueError, match="row 17 of"):
        EASE(half_life=30 * unit).fit(data, **COLUMNS)


def test_a_stray_time_in_a_matrix():
    times = np.arange(1, 101).reshape(20, 5)
    times[3, 2] = 9000
    with pytest.raises(ValueError, match="row 3, column 2 of X has the time 9000"):
        EASE(half_life=7).fit(np.ones((20, 5)), time=times)


def test_a_date_that_is_yet_to_come_is_stray():
    today = pd.Timestamp.now().normalize()
    data = with_stray(
        today + pd.Timedelta(days=90), data=orders(400, today - pd.Timedelta(days=365))
    )
    with pytest.raises(ValueError, match="row 17 of X"):
        EASE(half_life=7).fit(data, **COLUMNS)


def test_a_horizon_does_not_test_one_late_row():
    with pytest.raises(ValueError, match="row 17 of data has the time 2024-05-01"):
        split_time(with_stray("2024-05-01"), horizon=14, **COLUMNS)


def test_a_stray_time_in_a_history():
    model = EASE(half_life=30).fit(orders(400), **COLUMNS)
    with pytest.raises(ValueError, match=r"row 17 of histories has the time 2042-03-04.*user's"):
        model.recommend(histories=with_stray("2042-03-04"))
    assert model.recommend(histories=with_stray("2025-06-01")).valid.any()


@pytest.mark.parametrize(
    "parts",
    [
        [orders(3, days=1), orders(2, "2024-01-01", 1)],
        [orders(2000, "2019-01-01"), orders(20, "2022-01-01", 7)],
        [orders(1000, days=30), orders(1, "2023-09-01", 1)],
        [orders(20, "1990-01-01", 10_000), orders(1, "2020-01-01", 1)],
        [orders(1, "1970-01-01", 1), orders(400)],
    ],
    ids=["tiny", "closed for years", "updated after months", "sparse", "one early row"],
)
def test_an_honest_gap_fits(parts):
    model = EASE(half_life=7).fit(parts[0], **COLUMNS).partial_fit(parts[1])
    fresh = EASE(half_life=7).fit(pd.concat(parts), **COLUMNS)
    assert_same(model.recommend(), fresh.recommend())


def test_a_stray_time_is_no_error_where_it_decides_nothing():
    data = with_stray("2042-03-04")
    model = EASE().fit(data, **COLUMNS)
    assert len(split_time(data, "2023-12-01", 14, **COLUMNS).test) > 5
    model.set_params(half_life=30)
    with pytest.raises(ValueError, match="an earlier interaction of the model has the time 2042"):
        model.partial_fit(orders(5))
    assert len(model.forget(users=[50, 0], missing_ok=True).users_) == 49


@pytest.mark.parametrize("as_seconds", [False, True])
def test_many_users_may_come_back_after_many_years(as_seconds):
    data = pd.concat([orders(2000, "2010-01-01"), orders(100, "2020-01-01", 30)])
    half_life = 7
    if as_seconds:
        data["time"], half_life = data["time"].astype("int64"), 7 * 86_400
    assert len(EASE(half_life=half_life).fit(data, **COLUMNS).users_) == 50


def test_a_user_may_come_back_long_after_the_model_was_fitted():
    model = EASE(half_life=30).fit(orders(400, "2010-01-01"), **COLUMNS)
    histories = with_stray("2024-03-04", data=orders(400, "2010-01-01"))
    assert len(model.recommend(histories=histories)) == 50


def test_a_unix_time_that_is_yet_to_come_is_stray():
    now = pd.Timestamp.now().normalize()
    data = with_stray(now + pd.Timedelta(days=90), data=orders(400, now - pd.Timedelta(days=365)))
    with pytest.raises(ValueError, match="row 17 of X"):
        EASE(half_life=7 * 86_400).fit(data.astype({"time": "int64"}), **COLUMNS)


def test_milliseconds_among_seconds_are_stray():
    data = orders(400).astype({"time": "int64"})
    data.loc[17:60, "time"] *= 1000
    with pytest.raises(ValueError, match="row 17 of X"):
        EASE(half_life=7 * 86_400).fit(data, **COLUMNS)
