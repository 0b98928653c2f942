import pytest

from ringfence.errors import InputError
from service.access import Access
from service.server import listen
from service.settings import ServiceSettings

NODE = b'{"nodes": [{"id": "planted"}]}'


@pytest.mark.parametrize("host", ["0.0.0.0", "::"])
def test_without_keys_only_loopback_is_listened_on(host):
    with pytest.raises(InputError, match="RINGFENCE_API_KEYS"):
        listen(host, 0, ServiceSettings())


def test_a_port_that_is_taken_is_named(served):
    with pytest.raises(InputError, match=f"port {served.port}"):
        listen("127.0.0.1", served.port, ServiceSettings())


@pytest.mark.parametrize("keys", [" ", "secret,", "read:", "admin:secret", "secret secret", "secreté"])
def test_keys_that_could_be_misread_are_refused_and_not_shown(keys):
    with pytest.raises(InputError, match="entry") as refusal:
        Access(keys)
    assert "secret" not in str(refusal.value)


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({}, 415),
        ({"Content-Type": "text/plain; application/json"}, 415),
        ({"Content-Type": "application/x-www-form-urlencoded"}, 415),
        ({"Content-Type": "application/json", "Host": "rebound.example"}, 403),
        ({"Content-Type": "application/json", "Host": "127.0.0.1.rebound.example"}, 403),
    ],
)
def test_a_web_page_cannot_write_through_a_service_with_no_keys(served, headers, status):
    assert served.http.post("/nodes", content=NODE, headers=headers).status_code == status
    assert served.client.score(["planted"]).scores[0].error


def test_a_web_page_gets_no_leave_to_post_json(served):
    preflight = {"Origin": "https://page.example", "Access-Control-Request-Method": "POST"}
    assert served.http.options("/nodes", headers=preflight).status_code == 405
