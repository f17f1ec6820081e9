"""Reads a page without a browser."""

from html.parser import HTMLParser


class Page(HTMLParser):
    """`text` is all its words. `tags` has each element's name, with its attributes."""

    def __init__(self, markup):
        super().__init__()
        self.markup, self.tags, self._words = markup, [], []
        self.feed(markup)
        self.text = " ".join("".join(self._words).split())

    def handle_starttag(self, tag, attrs):
        self.tags.append((tag, dict(attrs)))

    def handle_data(self, data):
        self._words.append(data)

    def values(self, attribute, tag=None):
        found = (each for name, each in self.tags if tag in (None, name))
        return [each[attribute] for each in found if attribute in each]

    def link(self, rel):
        [address] = {each["href"] for _, each in self.tags if each.get("rel") == rel}
        return address


def read(client, address, status=200, form=None):
    headers = {"accept": "text/html"}
    answer = client.request("POST" if form else "GET", address, json=form, headers=headers)
    assert answer.status_code == status, (address, answer.text)
    assert answer.headers["content-type"].startswith("text/html")
    assert answer.headers["content-security-policy"].startswith("default-src 'self';")
    return Page(answer.text)
