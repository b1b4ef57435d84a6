"""One loaded model's answers to queries. Nothing here knows of HTTP."""

from pathlib import Path
from typing import Any, TypeVar

from ease_native import Recommendations, Recommender, UnknownIdError
from ease_native._server.schema import (
    AudienceQuery,
    ExplainQuery,
    Explanation,
    Id,
    Person,
    RankedItems,
    RankedUsers,
    Ranking,
    RecommendQuery,
    SimilarQuery,
)
from ease_native._typed_ids import Ids

Value = TypeVar("Value")


class _Matcher:
    """Spells one request's ids as the model does, and collects those that it does not know."""

    def __init__(self, ids: Ids) -> None:
        self._ids = ids
        self.unknown: dict[str, list[Id]] = {}

    def listed(self, field: str, ids: list[Id]) -> list[Id]:
        known, unknown = self._ids.separate(ids)
        if unknown:
            self.unknown[field] = list(dict.fromkeys(unknown))
        return known

    def keyed(self, field: str, values: dict[str, Value]) -> dict[Id, Value]:
        """JSON's keys are always text, also where the model's ids are numbers."""
        known = self.listed(field, list(values))
        unknown = set(self.unknown.get(field, ()))
        kept = (value for key, value in values.items() if key not in unknown)
        matched = dict(zip(known, kept, strict=True))
        if len(matched) < len(known):
            raise ValueError(f"{field} spells one item in two ways; give each item one value")
        return matched

    def history(self, history: list[Id] | dict[str, float]) -> list[Id] | dict[Id, float]:
        if isinstance(history, list):
            return self.listed("history", history)
        return self.keyed("history", history)

    def filters(self, query: Ranking) -> dict[str, Any]:
        """The arguments that `recommend` and `similar_items` share."""
        reserve = query.reserve
        return {
            "k": query.k,
            "allow": None if query.allow is None else self.listed("allow", query.allow),
            "deny": None if query.deny is None else self.listed("deny", query.deny),
            "boost": None if query.boost is None else self.keyed("boost", query.boost),
            "groups": None if query.groups is None else self.keyed("groups", query.groups),
            "max_per_group": query.max_per_group,
            "reserve": reserve and (self.listed("reserve", reserve.items), reserve.places),
        }

    def answer(self, top: Recommendations, is_personal: bool) -> RankedItems:
        valid = top.valid[0]
        scores = top.scores[0][valid].tolist()
        return {
            "items": top.items[0][valid].tolist(),
            "scores": scores,
            # Scores that are all 0 leave the order to popularity.
            "fallback": not is_personal or (bool(scores) and not any(scores)),
            "unknown": self.unknown,
        }


class ServedModel:
    """A model that has been opened and has answered once, so that it is ready for traffic."""

    def __init__(self, path: Path, *, mmap: bool = False, verify: bool = True) -> None:
        # Under load, more workers do more than a team of threads for each request.
        self.model = Recommender.load(path, mmap=mmap, verify=verify).set_params(n_threads=1)
        self._users, self._items = Ids(self.model.users_), Ids(self.model.items_)
        metadata = self.model.metadata_
        self.updated: str | None = metadata.get("updated") or metadata.get("created")
        # The first lookups build the indexes of ids, which no request should wait for.
        self.recommend(RecommendQuery(history=self._items.known[:1].tolist()))
        if self._users.known is not None and len(self._users.known):
            self.recommend(RecommendQuery(user=self._users.known.item(0)))

    def recommend(self, query: RecommendQuery) -> RankedItems:
        matcher = _Matcher(self._items)
        options = matcher.filters(query)
        if query.candidates is not None:
            options["candidates"] = [matcher.listed("candidates", query.candidates)]
        if query.exclude is not None:
            options["exclude"] = [matcher.listed("exclude", query.exclude)]
        user = self._user(query, required=query.unknown_users == "raise")
        if user is not None:
            history: list[Id] | dict[Any, float] = self.model.history(user)
            options["users"] = [user]
        else:
            if query.user is not None:
                matcher.unknown["user"] = [query.user]
            history = matcher.history(query.history or [])
            options["histories"] = [history]
        top = self.model.recommend(exclude_seen=query.exclude_seen, **options)
        return matcher.answer(top, is_personal=bool(history))

    def similar(self, query: SimilarQuery) -> RankedItems:
        matcher = _Matcher(self._items)
        top = self.model.similar_items([self._item(query.item)], **matcher.filters(query))
        return matcher.answer(top, is_personal=True)

    def explain(self, query: ExplainQuery) -> Explanation:
        matcher, user = _Matcher(self._items), self._user(query, required=True)
        history = matcher.history(query.history or []) if user is None else self.model.history(user)
        shares: dict[Any, float] = self.model.explain(history, self._item(query.item))
        return {"items": list(shares), "shares": list(shares.values()), "unknown": matcher.unknown}

    def audience(self, query: AudienceQuery) -> RankedUsers:
        if self._users.known is None:
            raise ValueError("this model was saved without its users, so it has no audience")
        matcher = _Matcher(self._users)
        top = self.model.audience(
            [self._item(query.item)],
            query.k,
            exclude_seen=query.exclude_seen,
            allow=None if query.allow is None else matcher.listed("allow", query.allow),
            deny=None if query.deny is None else matcher.listed("deny", query.deny),
        )
        users, scores = top.users[top.valid].tolist(), top.scores[top.valid].tolist()
        return {"users": users, "scores": scores, "unknown": matcher.unknown}

    def _item(self, item: Id) -> Id:
        known, unknown = self._items.separate([item])
        if unknown:
            raise UnknownIdError(f"the model does not know the item {item!r}")
        return known.pop()  # type: ignore[no-any-return]

    def _user(self, query: Person, required: bool) -> Id | None:
        """The query's user as the model spells them, or None if it names no known user."""
        if (query.user is None) == (query.history is None):
            raise ValueError('give either "user" or "history"; a new visitor has the history []')
        if query.user is None:
            return None
        if self._users.known is None:
            raise ValueError('this model was saved without its users; give "history" instead')
        known, unknown = self._users.separate([query.user])
        if unknown and required:
            raise UnknownIdError(f"the model does not know the user {query.user!r}")
        return known[0] if known else None
