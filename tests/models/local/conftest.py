"""A tiny random checkpoint of the starter model's architecture, and a hub that serves it."""

import hashlib
import json
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest

from skillyard.models.local import server, starter
from skillyard.models.local.convert import convert
from skillyard.models.local.starter import RemoteFile

SPECIAL = ["<|endoftext|>", "<|im_start|>", "<|im_end|>"]
# Byte-level BPE spells the 68 unprintable bytes with the code points from 256 on.
BYTES = [*range(33, 127), *range(161, 173), *range(174, 256), *range(256, 324)]
TOKENS = [*SPECIAL, *map(chr, BYTES), "ab"]
CONFIG = {
    "vocab_size": len(TOKENS),
    "hidden_size": 64,
    "intermediate_size": 128,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
    "num_key_value_heads": 1,
    "max_position_embeddings": 512,
    "rms_norm_eps": 1e-5,
    "rope_theta": 10_000,
    "bos_token_id": 1,
    "eos_token_id": 2,
}
SHAPES = {
    "embed_tokens": (len(TOKENS), 64),
    "norm": (64,),
    "layers.0.input_layernorm": (64,),
    "layers.0.post_attention_layernorm": (64,),
    "layers.0.self_attn.q_proj": (64, 64),
    "layers.0.self_attn.k_proj": (32, 64),
    "layers.0.self_attn.v_proj": (32, 64),
    "layers.0.self_attn.o_proj": (64, 64),
    "layers.0.mlp.gate_proj": (128, 64),
    "layers.0.mlp.up_proj": (128, 64),
    "layers.0.mlp.down_proj": (64, 128),
}


@pytest.fixture(scope="session")
def weights():
    random = np.random.default_rng(0)
    return {name: random.uniform(-1, 1, shape).astype("f4") for name, shape in SHAPES.items()}


@pytest.fixture(scope="session")
def checkpoint(weights):
    index, data = {"__metadata__": {}}, b""
    for name, values in weights.items():
        encoded = (values.view("u4") >> 16).astype("<u2").tobytes()
        span = [len(data), len(data) + len(encoded)]
        index[f"model.{name}.weight"] = {
            "dtype": "BF16",
            "shape": values.shape,
            "data_offsets": span,
        }
        data += encoded
    header = json.dumps(index).encode()
    tokenizer = {
        "added_tokens": [{"content": t, "id": n, "special": True} for n, t in enumerate(SPECIAL)],
        "model": {"vocab": {token: n for n, token in enumerate(TOKENS)}, "merges": [["a", "b"]]},
    }
    return {
        "config.json": json.dumps(CONFIG).encode(),
        "tokenizer.json": json.dumps(tokenizer).encode(),
        "model.safetensors": len(header).to_bytes(8, "little") + header + data,
    }


@pytest.fixture(scope="session")
def tiny_gguf(checkpoint, tmp_path_factory):
    folder = tmp_path_factory.mktemp("tiny")
    for name, data in checkpoint.items():
        (folder / name).write_bytes(data)
    list(convert(folder, folder / "tiny.gguf", "Tiny"))
    return folder / "tiny.gguf"


@pytest.fixture
def source(checkpoint, hub, monkeypatch):
    """The tiny model, standing in as the starter."""
    files = [RemoteFile(n, len(d), hashlib.sha256(d).hexdigest()) for n, d in checkpoint.items()]
    tiny = starter.Source("test/Tiny", "0" * 40, tuple(files), 100_000, 512)
    monkeypatch.setattr(starter, "STARTER", tiny)
    yield tiny
    server.stop_all()


@pytest.fixture
def hub(checkpoint, monkeypatch):
    """`asked` lists each file's name and range. `alter` may change what is sent of the weights."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as hub:
        hub.files, hub.asked, hub.ranges, hub.alter = dict(checkpoint), [], True, lambda data: data
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{hub.server_port}/")
        monkeypatch.setattr("skillyard.models.local.starter.sleep", lambda _: None)
        threading.Thread(target=hub.serve_forever, args=(0.005,), daemon=True).start()
        yield hub
        hub.shutdown()


class Hub(BaseHTTPRequestHandler):
    def do_GET(self):
        hub, name = self.server, self.path.rpartition("/")[2]
        if self.path.startswith(f"/test/Tiny/resolve/{'0' * 40}/"):
            return self.answer(302, {"location": f"/store/{name}"})
        if name not in hub.files:
            return self.answer(404, {})
        start = int(self.headers.get("range", "bytes=0-")[6:-1])
        hub.asked.append((name, start))
        data = hub.files[name][start if hub.ranges else 0 :]
        sent = hub.alter(data) if name == "model.safetensors" else data
        return self.answer(
            206 if start and hub.ranges else 200, {"content-length": len(data)}, sent
        )

    def answer(self, status, headers, body=b""):
        with suppress(ConnectionError):
            self.send_response(status)
            for name, value in headers.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body)

    def log_message(self, *_):
        pass
