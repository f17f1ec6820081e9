"""What a person does in a browser, and what a bad network does to it."""

from contextlib import contextmanager

from tests.support.model_server import Raw, chat_events, say, sse


def sign_in(page, served):
    page.goto(f"{served.url}/signin#token={served.token}")


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def in_two_halves(text, release):
    def chunks():
        events = list(chat_events(say(text)))
        yield sse(*events[:2])
        release.wait(60)
        yield sse(*events[2:])

    return Raw(chunks(), headers={"content-type": "text/event-stream"})


@contextmanager
def delayed(page, address):
    """The server gets the next request for `address`, and the page its answer after the block.

    Gives a function that waits until the server has answered.
    """
    held = []

    def answered():
        while not held:
            page.wait_for_timeout(10)

    page.route(address, lambda route: held.append((route, route.fetch())), times=1)
    yield answered
    answered()
    route, response = held[0]
    route.fulfill(response=response)


def drop_answer(page, address):
    """The server gets the next request for `address`, and its answer is lost."""

    def drop(route):
        route.fetch()
        route.abort()

    page.route(address, drop, times=1)


@contextmanager
def unreachable(page, address="**/*"):
    """No request for `address` reaches the server during the block."""

    def refuse(route):
        route.abort("connectionrefused")

    page.route(address, refuse)
    yield
    page.unroute(address, refuse)
