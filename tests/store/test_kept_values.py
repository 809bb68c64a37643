from cotgate.store import kept_values
from cotgate.store.kept_values import KeptValues
from cotgate.store.owners import Owner


def test_oldest_value_makes_room_and_one_too_large_is_not_kept(monkeypatch):
    monkeypatch.setattr(kept_values, "_MAX_BYTES", 3000)
    kept, value, owner = KeptValues(), {"trace": "x" * 1000}, Owner("app", [])
    for mark in ("first", "second", "first", "third"):
        kept.put(mark, value, owner)
    assert [kept.get(mark) for mark in ("first", "second", "third")] == [value, None, value]
    kept.put("first", {"trace": "x" * 3000}, owner)
    assert (kept.get("first"), kept.get("third")) == (None, value)
