"""Posts to a receiver on loopback, and checks them with the Standard Webhooks library."""

import asyncio
import base64
import socket
import threading
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from standardwebhooks import Webhook, WebhookVerificationError

from skillyard import SkillyardError
from skillyard.bots import webhook
from skillyard.core.clock import now_ms

SECRET = "whsec_" + base64.b64encode(bytes(range(224, 256))).decode()
BODY = '{"output": "Grüße, 世界"}'.encode()
PATH = "/hooks/token-in-path?key=token-in-query"


class Receiver(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["content-length"]))
        self.server.posts.append((self.path, dict(self.headers), body))
        if self.server.status is None:
            self.wfile.write(f"No status line for {self.path}\r\n\r\n".encode())
            return
        self.send_response(self.server.status)
        for name, value in self.server.headers.items():
            self.send_header(name, value)
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def receiver():
    with HTTPServer(("127.0.0.1", 0), Receiver) as server:
        server.posts, server.status, server.headers = [], 204, {}
        server.address = f"127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.005,), daemon=True).start()
        yield server
        server.shutdown()


def post(address, secret=SECRET, now=None):
    url = f"http://{address}{PATH}"
    attempt = asyncio.run(webhook.post(url, secret, "run_1", BODY, now or now_ms()))
    assert "token-in" not in attempt.detail
    return attempt


@pytest.mark.parametrize("secret", [SECRET, SECRET[6:], SECRET.rstrip("="), "0123abcd" * 8])
def test_the_standard_library_verifies_a_post_with_the_same_secret(receiver, secret):
    assert post(receiver.address, secret).ok
    [(path, headers, body)] = receiver.posts
    assert Webhook(secret).verify(body, headers) == {"output": "Grüße, 世界"}
    assert (path, headers["content-type"]) == (PATH, "application/json")
    for other_secret, other_body in ((secret, body + b" "), ("whsec_b3RoZXI=", body)):
        with pytest.raises(WebhookVerificationError):
            Webhook(other_secret).verify(other_body, headers)


def test_a_second_attempt_keeps_its_id_and_is_signed_afresh(receiver):
    post(receiver.address, now=now_ms() - 3_600_000)
    post(receiver.address)
    (_, old, _), (_, new, _) = receiver.posts
    assert old["webhook-id"] == new["webhook-id"] == "run_1"
    assert Webhook(SECRET).verify(BODY, new)
    with pytest.raises(WebhookVerificationError, match="too old"):
        Webhook(SECRET).verify(BODY, old)


@pytest.mark.parametrize(
    ("status", "ok", "retry"),
    [(200, True, False), (404, False, True), (410, False, False), (503, False, True)],
)
def test_any_failure_but_gone_is_retried(receiver, status, ok, retry):
    receiver.status = status
    detail = f"{receiver.address} answered HTTP {status}."
    assert post(receiver.address) == webhook.Attempt(ok, retry, detail)


def test_a_redirect_is_not_followed(receiver):
    receiver.status, receiver.headers = 307, {"location": "/elsewhere"}
    attempt = post(receiver.address)
    assert (attempt.ok, len(receiver.posts)) == (False, 1)
    assert "a redirect" in attempt.detail


def test_the_body_of_a_reply_is_not_waited_for(receiver):
    receiver.status, receiver.headers = 200, {"content-length": "1000000000"}
    assert post(receiver.address).ok


@pytest.mark.parametrize(
    ("header", "seconds"),
    [("90", 90), (formatdate(1_800_000_060, usegmt=True), 60), ("soon", None), ("-1", None)],
)
def test_retry_after_is_read_as_seconds_or_a_date(receiver, header, seconds):
    receiver.status, receiver.headers = 429, {"retry-after": header}
    assert post(receiver.address, now=1_800_000_000_000).retry_after == seconds


def test_a_reply_that_is_not_http_is_retried_and_not_quoted(receiver):
    receiver.status = None
    attempt = post(receiver.address)
    assert (attempt.ok, attempt.retry) == (False, True)


def test_a_receiver_that_is_down_or_silent_is_retried(monkeypatch):
    with socket.socket() as port:
        port.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{port.getsockname()[1]}"
        refused = f"Cannot post to {address}: Connection refused."
        assert post(address) == webhook.Attempt(False, True, refused)
        port.listen()
        monkeypatch.setattr(webhook, "TIMEOUT_SECONDS", 0.05)
        assert post(address) == webhook.Attempt(False, True, f"{address} did not answer in time.")


def test_with_no_secret_nothing_is_sent_and_the_post_is_retried(receiver):
    attempt = post(receiver.address, secret="")
    assert (attempt.ok, attempt.retry, receiver.posts) == (False, True, [])


def test_ten_attempts_are_spread_over_about_a_day():
    *delays, last = (webhook.retry_delay(failed, None) for failed in range(1, 11))
    assert (delays[0], round(sum(delays) / 3600), last) == (5, 25, None)
    assert delays == sorted(delays)


def test_a_receiver_can_lengthen_a_wait_to_twelve_hours_but_not_shorten_it():
    assert [webhook.retry_delay(2, asked) for asked in (1, 90, 1e12)] == [30, 90, 12 * 3600]
    assert webhook.retry_delay(10, 90) is None


def refusal(url, secret_name):
    with pytest.raises(SkillyardError) as caught:
        webhook.check_webhook(url, secret_name)
    assert caught.value.code == "webhook_invalid"
    return str(caught.value)


@pytest.mark.parametrize(
    "url",
    [
        *("example.com/hidden", "ftp://example.com/hidden", "https:///hidden", "http://[hidden"),
        *("https://me:hidden@example.com", "https://example.com:99999/hidden"),
        *("https://example.com/hidden\r\nX: 1", "https://example.com/" + "hidden" * 400),
    ],
    ids=lambda url: url[:40],
)
def test_a_bad_address_is_refused_without_being_quoted(monkeypatch, url):
    monkeypatch.setenv("HOOK", SECRET)
    webhook.check_webhook("https://example.com/hidden", "HOOK")
    message = refusal(url, "HOOK")
    assert message.startswith("webhook: the address")
    assert "hidden" not in message


def test_a_secret_that_is_missing_or_unusable_is_refused_without_being_quoted(monkeypatch):
    url = "https://example.com/hook"
    monkeypatch.delenv("HOOK", raising=False)
    assert "HOOK is not set" in refusal(url, "HOOK")
    assert "hidden" not in refusal(url, "whsec_hidden")
    monkeypatch.setenv("HOOK", "a hidden phrase!")
    message = refusal(url, "HOOK")
    assert "not base64" in message
    assert "hidden" not in message
