"""A scripted model server that also lists its models."""

import json

from tests.support.model_server import ModelServer


class ListingServer(ModelServer):
    """`names` are listed oldest first. `listings` has the path and the headers of each request."""

    def __init__(self, *names):
        super().__init__()
        self.listings = listings = []
        models = [{"id": name, "created": number} for number, name in enumerate(names, 1)]
        body = json.dumps({"object": "list", "data": models or None}).encode()

        class Handler(self._http.RequestHandlerClass):
            def do_GET(self):
                listings.append((self.path, self.headers))
                self.send_response(200)
                self.send_header("content-length", str(len(body)))
                self.end_headers()
                self.wfile.write(body)

        self._http.RequestHandlerClass = Handler
