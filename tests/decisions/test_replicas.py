"""The log of a real service with two replicas, one of which is killed."""

from contextlib import suppress

import httpx

from slatewise.contract.errors import UnavailableError
from slatewise.decisions.files import Folder
from slatewise_serve.client import Feedback
from tests.support.hosts import eventually
from tests.support.ledgers import counts, rows
from tests.support.pipelines import rewrite, route
from tests.support.service import served


def test_feedback_at_any_replica_survives_sigkill_and_a_clean_stop_loses_nothing(
    tmp_path, state, ledgers
):
    keys = {"state": str(state), "topology": "fused", "serving": {"rerank": {"replicas": 2}}}
    config = rewrite(tmp_path / "two.yaml", pipelines={"default": route()}, **keys)

    def both_replicas_took_it():
        with service.client("http") as http, service.client("grpc") as grpc:
            http.feedback(first, "A")
            grpc.feedback_batch([Feedback(slate_id=first, item_id=item) for item in "AB"])
        return len(Folder(state).journals("feedback")) == 2

    def slate_id():
        with suppress(UnavailableError, httpx.TransportError), service.client() as client:
            return client.rerank(list("ABC"), [3, 2, 1]).slate_id

    with served(config) as service:
        first = slate_id()
        eventually(both_replicas_took_it)
        eventually(lambda: rows(state, "FROM decisions"))
        with service.client("grpc") as client:
            client.feedback(first, "C")
        service.replicas("rerank")[0].kill()
        last = [eventually(slate_id) for _ in range(5)]

    assert rows(state, "SELECT item_id FROM feedback ORDER BY 1") == [("A",), ("B",), ("C",)]
    assert rows(state, "SELECT slate_id FROM impressions WHERE clicked") == [(first,)] * 3
    assert {slate for (slate,) in rows(state, "SELECT slate_id FROM decisions")} == {first, *last}
    assert counts(ledgers(), "A") == (6, 0, 1)
