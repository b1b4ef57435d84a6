"""The server's answers and refusals, with the application called in this process."""

import inspect
import uuid
from pathlib import Path

import pandas as pd
import pytest
from fastapi.testclient import TestClient
from prometheus_client.parser import text_string_to_metric_families

from ease_native import EASE, HigherOrderEASE, SequentialEASE
from ease_native._cli import run
from ease_native._server import schema
from ease_native._server.answers import ServedModel
from ease_native._server.app import create_app
from ease_native._server.following import REFUSAL_MARK, SHARED_MODEL, Follower, share
from tests.oracle import T, interactions

TOKEN = "0123456789abcdef"


@pytest.fixture
def serve(tmp_path):
    """Gives a client of the model. The test calls `client.models.check` in place of the thread."""

    def start(model, token=None, **saving):
        model.save(path := tmp_path / "model.npz", **saving)
        models = Follower(path, ServedModel)
        client = TestClient(create_app(models, token), base_url="http://localhost:8000")
        client.models, client.path = models, path
        return client

    return start


@pytest.fixture(scope="module")
def numbered():
    return EASE(5).fit(interactions(60, 30, density=0.3))


def ask(client, path="/recommend", status=200, **body):
    answer = client.post(path, json=body)
    assert answer.status_code == status, answer.text
    return answer.json()


def samples(client):
    families = text_string_to_metric_families(client.get("/metrics").text)
    return {(s.name, *s.labels.values()): s.value for family in families for s in family.samples}


def assert_same(answer, top):
    assert answer["items"] == top.items[top.valid].tolist()
    assert answer["scores"] == pytest.approx(top.scores[top.valid].tolist())


@pytest.mark.parametrize(
    ("body", "options"),
    [
        ({"k": 3}, {"k": 3}),
        ({"k": schema.MAX_K}, {"k": 30}),
        ({"exclude_seen": False, "k": 30}, {"exclude_seen": False, "k": 30}),
        ({"allow": [4, "5", 6]}, {"allow": [4, 5, 6]}),
        ({"allow": []}, {"allow": []}),
        ({"deny": list(range(20))}, {"deny": range(20)}),
        ({"candidates": [9, 8, 20]}, {"candidates": [[9, 8, 20]]}),
        ({"exclude": list(range(20))}, {"exclude": [list(range(20))]}),
        ({"boost": {"20": 50, "4": 0}}, {"boost": {20: 50, 4: 0}}),
        (
            {"groups": {str(item): item % 3 for item in range(30)}, "max_per_group": 2},
            {"groups": {item: item % 3 for item in range(30)}, "max_per_group": 2},
        ),
        (
            {"reserve": {"items": [27, "28", 29], "places": 2}, "k": 3},
            {"reserve": ([27, 28, 29], 2), "k": 3},
        ),
    ],
)
def test_every_option_ranks_as_the_library_does(serve, numbered, body, options):
    client = serve(numbered)
    for who, asked in [
        ({"user": 7}, {"users": [7]}),
        ({"history": [1, "2"]}, {"histories": [[1, 2]]}),
        ({"history": {"1": 3, "2": 0.5}}, {"histories": [{1: 3, 2: 0.5}]}),
    ]:
        answer = ask(client, **who, **body)
        assert_same(answer, numbered.recommend(**asked, **options))
        assert (answer["fallback"], answer["unknown"]) == (False, {})


def test_a_query_has_a_field_for_every_option_of_the_library():
    options = set(inspect.signature(EASE.recommend).parameters) - {"self", "users", "histories"}
    assert set(schema.RecommendQuery.model_fields) == options | {"user", "history"}


def test_similar_items_and_explanations(serve, numbered):
    client = serve(numbered)
    answer = ask(client, "/similar", item="3", k=4, deny=[0, 99])
    assert_same(answer, numbered.similar_items([3], 4, deny=[0]))
    assert answer["unknown"] == {"deny": [99]}
    for who, history in [({"user": 7}, numbered.history(7)), ({"history": [1, 2, 99]}, [1, 2])]:
        answer = ask(client, "/explain", item=5, **who)
        shares = dict(zip(answer["items"], answer["shares"], strict=True))
        assert shares == pytest.approx(numbered.explain(history, 5))
    assert answer["unknown"] == {"history": [99]}


def test_the_audience(serve, numbered):
    answer = ask(serve(numbered), "/audience", item=3, k=60, allow=list(range(9, 61)), deny=["10"])
    top = numbered.audience([3], 60, allow=range(9, 60), deny=[10])
    assert answer["users"] == top.users[top.valid].tolist()
    assert answer["scores"] == pytest.approx(top.scores[top.valid].tolist())
    assert answer["unknown"] == {"allow": [60]}


def test_an_answer_names_the_fallback_and_the_unknown_ids(serve, shop):
    client = serve(shop)
    for body, unknown in [
        ({"user": "zed"}, {"user": ["zed"]}),
        ({"history": []}, {}),
        ({"history": ["tea", 5, "tea"]}, {"history": ["tea", 5]}),
        ({"history": {"eggs": 0}}, {}),
    ]:
        answer = ask(client, k=1, **body)
        assert (answer["items"], answer["fallback"], answer["unknown"]) == (["milk"], True, unknown)
    answer = ask(client, history={"tea": 9, "eggs": 1}, boost={"jam": 2})
    assert_same(answer, shop.recommend(histories=[["eggs"]]))
    assert (answer["fallback"], answer["unknown"]) == (
        False,
        {"history": ["tea"], "boost": ["jam"]},
    )
    ask(client, status=422)
    counts = samples(client)
    assert counts["ease_native_fallbacks_total",] == 4
    assert counts["ease_native_unknown_ids_total", "history"] == 3
    assert counts["ease_native_request_seconds_count", "/recommend", "200"] == 5
    assert counts["ease_native_request_seconds_count", "/recommend", "422"] == 1
    assert (counts["ease_native_model_users",], counts["ease_native_model_items",]) == (4, 3)


def test_it_serves_every_kind_of_model(serve):
    visits = [[0, 1], [2, 3], [0, 2, 1]]
    for model in (SequentialEASE(regularization=1).fit(visits), HigherOrderEASE(1).fit(T)):
        client = serve(model)
        for history in ([0, 2], [2, 0], [2, 0, 2]):  # whose order and repeats must arrive
            assert_same(ask(client, history=history), model.recommend(histories=[history]))
        assert_same(ask(client, user=0), model.recommend([0]))


def test_it_serves_as_the_model_was_tuned(serve, shop):
    client = serve(shop.annotate(serving={"exclude_seen": False}))
    assert "milk" in ask(client, history=["milk"])["items"]
    assert "milk" not in ask(client, history=["milk"], exclude_seen=True)["items"]


@pytest.mark.parametrize("spell", [lambda n: uuid.UUID(int=n), lambda n: 2**63 + n, str])
def test_every_kind_of_id(serve, spell):
    users, items = ([spell(int(n)) for n in side] for side in T.nonzero())
    model = EASE(1).fit(pd.DataFrame({"u": users, "i": items}), user="u", item="i")
    client = serve(model)
    for body in ({"user": str(spell(3))}, {"history": [str(spell(0)), "other", -1, 10**30]}):
        assert set(map(str, ask(client, **body)["items"])) == {str(spell(1)), str(spell(2))}


@pytest.mark.parametrize(
    ("path", "body", "status", "cause"),
    [
        ("/recommend", "{", 422, "Invalid JSON"),
        ("/recommend", "[" * 5000, 422, "Invalid JSON"),
        ("/recommend", b'{"user": "\xff"}', 422, "Invalid JSON"),
        ("/recommend", "{}", 422, 'either "user" or "history"'),
        ("/recommend", '{"user": 1, "history": []}', 422, 'either "user" or "history"'),
        ("/recommend", '{"user": 1, "k": 1001}', 422, "less than or equal to 1000, not 1001"),
        ("/recommend", '{"user": 1, "denny": [1]}', 422, "denny: Extra inputs"),
        ("/recommend", '{"history": [true]}', 422, "valid integer, not True"),
        ("/recommend", '{"history": {"1": NaN}}', 422, "finite number"),
        ("/recommend", '{"history": {"1": 1e300}}', 422, "too large"),
        ("/recommend", '{"history": {"1": 1, "1.0": 2}}', 422, "one item in two ways"),
        ("/recommend", '{"user": 1, "boost": {"1": -1}}', 422, "boost.1: Input should be greater"),
        ("/recommend", '{"user": 99, "unknown_users": "raise"}', 404, "the user 99"),
        ("/recommend", '{"user": 1, "max_per_group": 1}', 422, "go together"),
        ("/similar", '{"item": "tea"}', 404, "the item 'tea'"),
        ("/explain", '{"user": 99, "item": 1}', 404, "the user 99"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_request_is_told_its_cause(serve, known, path, body, status, cause):
    answer = serve(known).post(path, content=body)
    assert answer.status_code == status
    assert cause in answer.json()["detail"]


def test_the_limit_of_a_body(serve, known):
    client, body = serve(known), b'{"user": 1}'.ljust(schema.MAX_BODY_BYTES)
    assert client.post("/recommend", content=body).status_code == 200
    for content in (body + b" ", iter([body, b" "])):  # with and without a stated length
        answer = client.post("/recommend", content=content)
        assert answer.status_code == 413
        assert "1,048,576 bytes" in answer.text


def test_a_model_without_users(serve, shop):
    client = serve(shop, include_users=False)
    assert ask(client, history=["eggs"], k=1)["items"] == ["milk"]
    assert "without its users" in ask(client, status=422, user="ann")["detail"]
    assert "without its users" in ask(client, "/audience", 422, item="milk")["detail"]


def test_the_token(serve, shop):
    client = serve(shop, TOKEN)
    guarded = [
        (method, path)
        for path, methods in client.get("/openapi.json").json()["paths"].items()
        for method in methods
        if path != "/health"
    ]
    assert len(guarded) >= 4
    for method, path in guarded:
        for given in ("", TOKEN, f"Basic {TOKEN}", f"Bearer {TOKEN[:-1]}", b"Bearer \xe9"):
            answer = client.request(method, path, headers={"Authorization": given})
            assert (answer.status_code, answer.headers["WWW-Authenticate"]) == (401, "Bearer")
    assert client.post("/recommend/", json={"user": "ann"}).status_code == 401
    assert client.get("/health").status_code == client.get("/docs").status_code == 200
    client.headers.update({"Authorization": f"bearer {TOKEN}", "Host": "shop.example"})
    assert ask(client, user="ann")["items"] == ["flour"]


def test_the_token_guards_a_server_under_a_prefix_too(serve, shop):
    app = serve(shop, TOKEN).app
    client = TestClient(app, root_path="/api")
    assert client.post("/api/recommend", json={"user": "ann"}).status_code == 401


def test_without_a_token_it_answers_only_as_localhost(serve, shop):
    client = serve(shop)
    for host, status in [
        ("127.0.0.1:80", 200),
        ("[::1]:8000", 200),
        ("LOCALHOST", 200),
        ("shop.example", 403),
        ("localhost.shop.example:8000", 403),
    ]:
        client.headers["Host"] = host
        ask(client, status=status, user="ann")
        assert client.get("/metrics").status_code == status


@pytest.mark.parametrize(
    ("host", "token", "cause"),
    [
        ("0.0.0.0", None, "other machines could read"),
        ("::", None, "other machines could read"),
        ("", None, "other machines could read"),
        ("0.0.0.0", "", "16 or more"),
        ("127.0.0.1", "secret", "16 or more"),
    ],
)
def test_the_command_refuses_an_open_address(monkeypatch, capsys, host, token, cause):
    monkeypatch.delenv("EASE_NATIVE_TOKEN", raising=False)
    if token is not None:
        monkeypatch.setenv("EASE_NATIVE_TOKEN", token)
    # There is no such model, so nothing would listen even if the check were lost.
    assert run(["serve", "no-such-model.npz", "--host", host]) == 1
    error = capsys.readouterr().err
    assert cause in error
    assert "EASE_NATIVE_TOKEN" in error


def flip_a_weight(path):
    data = bytearray(path.read_bytes())
    data[data.index(b"precision.npy") + 300] ^= 1
    path.write_bytes(data)


@pytest.mark.parametrize(
    "damage",
    [flip_a_weight, lambda path: path.write_bytes(path.read_bytes()[:999]), Path.unlink],
    ids=["one bit", "cut short", "removed"],
)
def test_a_damaged_file_is_refused_until_a_good_one_comes(serve, numbered, known, damage, caplog):
    client = serve(numbered)
    before = ask(client, history=[0])
    damage(client.path)
    client.models.check()
    assert ask(client, history=[0]) == before
    assert client.get("/health").json()["replacement_refused"]
    assert samples(client)["ease_native_replacement_refused",] == 1
    assert "model.npz" in caplog.text
    known.save(client.path)
    client.models.check()
    client.models.check()
    assert sorted(ask(client, history=[0])["items"]) == [1, 2]
    assert client.get("/health").json() == {
        "updated": known.metadata_["created"],
        "swaps": 1,
        "replacement_refused": False,
    }


def test_workers_are_given_only_a_verified_copy(tmp_path, numbered):
    numbered.save(path := tmp_path / "own.npz")
    (folder := tmp_path / "shared").mkdir()
    share(path, folder)
    good = path.read_bytes()
    flip_a_weight(path)
    with pytest.raises(ValueError, match=r"own\.npz.*checksum"):
        share(path, folder)
    assert {file.name for file in folder.iterdir()} == {SHARED_MODEL, REFUSAL_MARK}
    assert (folder / SHARED_MODEL).read_bytes() == good
