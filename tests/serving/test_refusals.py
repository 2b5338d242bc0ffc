"""Bad calls get a short answer that names the fault, and never a traceback."""

import socket
from contextlib import ExitStack
from urllib.parse import urlsplit

import grpc
import httpx
import numpy as np
import pytest
from google.protobuf.json_format import ParseDict

from slatewise.contract import limits
from slatewise_serve.client import AccessError, Client, RequestError, UnavailableError
from slatewise_serve.refusals import refusal_of
from slatewise_serve.rpc import slatewise_pb2 as pb
from tests.support.hosts import eventually
from tests.support.needs import free_port

ONE = {"id": "A", "score": 1}
BAD = [
    ("Recommend", {"k": -1}, "k:"),
    ("Recommend", {"k": limits.K + 1}, "k:"),
    ("Recommend", {"user_id": ""}, "user_id:"),
    ("Recommend", {"item_id": "no such film"}, "item_id:"),
    ("Recommend", {"vector": [1.0]}, "vector:"),
    ("Recommend", {"vector": [1.0] * (limits.DIMENSIONS + 1)}, "vector:"),
    ("Recommend", {"pipeline": "defualt"}, "did you mean 'default'"),
    ("Recommend", {"params": {"mmr": {"diversty": 1}}}, "did you mean 'diversity'"),
    ("Recommend", {"params": {"mmr": {"diversity": 2}}}, "params.mmr.diversity:"),
    ("Recommend", {"context": {"a": {"b": {"c": 1}}}}, "context.a:"),
    ("Recommend", {"deadline_ms": -1}, "deadline_ms:"),
    ("Rerank", {"candidates": [ONE, {"id": "B"}]}, "candidates[1].score:"),
    ("Rerank", {"candidates": [ONE] * (limits.CANDIDATES + 1)}, "candidates:"),
    ("Rerank", {"packed": {"ids": ["A"], "scores": [1, 2]}}, "scores"),
    ("Rerank", {"packed": {"ids": ["A"], "scores": [1], "vectors": "AAA="}}, "vectors"),
    ("Feedback", {"events": [{"slate_id": "x", "item_id": "A"}]}, "events[0].slate_id:"),
]


def grpc_refusal(service, method, body):
    with grpc.insecure_channel(urlsplit(service.grpc).netloc) as channel:
        with pytest.raises(grpc.RpcError) as refused:
            channel.unary_unary(f"/slatewise.v1.Slatewise/{method}")(body, timeout=60)
        return refused.value.code().name, refused.value.details()


@pytest.mark.parametrize(("method", "body", "named"), BAD)
def test_both_protocols_name_the_field_in_the_same_words(service, method, body, named):
    response = service.send("POST", f"/v1/{method.lower()}", json=body)
    assert response.status_code == 422
    assert named in response.json()["error"]
    message = ParseDict(body, getattr(pb, f"{method}Request")()).SerializeToString()
    assert grpc_refusal(service, method, message) == ("INVALID_ARGUMENT", response.json()["error"])


@pytest.mark.parametrize("path", ["/v1/recommend", "/v1/rerank", "/v1/feedback"])
@pytest.mark.parametrize(
    "body",
    [b"", b"{", b"\xff\xfe", b"[]", b"null", b'{"k": NaN}', b'{"\\ud800": 1}', b"[" * 100_000],
    ids=lambda body: repr(body[:12]),
)
def test_a_body_that_is_no_request_is_refused(service, path, body):
    response = service.send("POST", path, content=body)
    assert (response.status_code, list(response.json())) == (422, ["error"])


def test_bytes_that_are_no_message_are_refused(service):
    code, message = grpc_refusal(service, "Rerank", b"\xff\xff\xff")
    assert (code, "not a slatewise.v1.RerankRequest" in message) == ("INVALID_ARGUMENT", True)


def test_a_number_that_is_not_finite_names_its_item(client):
    with pytest.raises(RequestError, match="'B'"):
        client.rerank(["A", "B"], [1, 2], [[1, 0], [np.nan, 0]])


def test_a_body_past_the_limit_is_refused_before_it_is_sent(service):
    url = urlsplit(service.http)
    with socket.create_connection((url.hostname, url.port), timeout=30) as connection:
        head = f"POST /v1/rerank HTTP/1.1\r\nhost: x\r\ncontent-length: {limits.BODY_BYTES + 1}"
        connection.sendall(f"{head}\r\n\r\n".encode())
        assert connection.recv(12) == b"HTTP/1.1 413"


def test_a_body_of_unstated_length_is_cut_off_at_the_limit(service):
    chunks = (b" " * 2**20 for _ in range(limits.BODY_BYTES // 2**20 + 1))
    assert service.send("POST", "/v1/rerank", content=chunks).status_code == 413


def test_a_wrong_path_or_method_is_told_the_right_one(service):
    lost, wrong = service.send("POST", "/recommend"), service.send("GET", "/v1/rerank")
    assert (lost.status_code, "/v1/recommend" in lost.text) == (404, True)
    assert (wrong.status_code, wrong.headers["allow"]) == (405, "POST")


def test_an_unforeseen_error_keeps_its_text_from_the_caller():
    refusal = refusal_of(KeyError("/etc/secret"))
    assert (refusal.status, refusal.code, "secret" in refusal.message) == (500, "INTERNAL", False)


@pytest.mark.parametrize("protocol", ["http", "grpc"])
@pytest.mark.parametrize("token", ["", "wrong", "a-token-for-test"])
def test_a_call_without_the_token_is_refused(shop_service, protocol, token):
    with shop_service.client(protocol, token=token) as client:
        with pytest.raises(AccessError, match="Bearer"):
            client.recommend(user_id=1)
        with pytest.raises(AccessError):
            client.feedback("0" * 32, "A")


def test_only_probes_answer_without_the_token(shop_service):
    paths = "/healthz", "/readyz", "/openapi.json", "/elsewhere"
    assert [httpx.get(shop_service.http + path).status_code for path in paths] == [
        200,
        200,
        401,
        401,
    ]


@pytest.mark.parametrize(
    ("origin", "status"),
    [("https://shop.example", 401), ("null", 401), ("http://localhost:1", 200)],
)
def test_a_page_of_another_site_cannot_call_a_service_with_no_token(service, origin, status):
    assert service.send("POST", "/v1/recommend", {"origin": origin}, json={}).status_code == status


@pytest.mark.parametrize("scheme", ["http", "grpc"])
def test_the_client_says_when_nothing_answers(scheme):
    with Client(f"{scheme}://127.0.0.1:{free_port()}") as client, pytest.raises(UnavailableError):
        client.recommend()


def test_a_crowd_of_unfinished_uploads_falls_under_serves_own_limits(service):
    def through_serve():  # which names each call that it counts
        return "x-request-id" in service.send("GET", "/healthz").headers

    head = b"POST /v1/feedback HTTP/1.1\r\nhost: localhost\r\ncontent-length: 999999\r\n\r\n"
    url = urlsplit(service.http)
    assert not through_serve()
    with ExitStack() as uploads:
        for _ in range(100):
            upload = uploads.enter_context(socket.create_connection((url.hostname, url.port)))
            upload.sendall(head + b" " * 100_000)
        eventually(through_serve)
    eventually(lambda: not through_serve())
