"""The converted weights are the checkpoint's, in llama.cpp's order."""

import gguf
import numpy as np
import pytest


def paired(rows):
    """For heads of 32 rows: 0, 16, 1, 17, and so on."""
    return [head + n + half for head in range(0, rows, 32) for n in range(16) for half in (0, 16)]


@pytest.mark.parametrize(
    ("name", "original", "rows", "encoding", "error"),
    [
        ("output_norm", "norm", ..., "F32", 0.004),
        ("token_embd", "embed_tokens", ..., "Q8_0", 0.01),
        ("blk.0.ffn_down", "layers.0.mlp.down_proj", ..., "Q4_0", 0.13),
        ("blk.0.attn_v", "layers.0.self_attn.v_proj", ..., "Q4_0", 0.13),
        ("blk.0.attn_q", "layers.0.self_attn.q_proj", paired(64), "Q4_0", 0.13),
        ("blk.0.attn_k", "layers.0.self_attn.k_proj", paired(32), "Q4_0", 0.13),
    ],
)
def test_a_tensor_keeps_its_values(tiny_gguf, weights, name, original, rows, encoding, error):
    [tensor] = [t for t in gguf.GGUFReader(tiny_gguf).tensors if t.name == f"{name}.weight"]
    assert tensor.tensor_type.name == encoding
    values = gguf.dequantize(tensor.data, tensor.tensor_type)
    np.testing.assert_allclose(values, weights[original][rows], atol=error)
