"""Converts a SmolLM3 checkpoint (bfloat16 safetensors) to 4-bit GGUF."""

import json
import math
from contextlib import closing
from pathlib import Path
from typing import Any

import gguf
import msgspec
import numpy as np
from gguf import GGMLQuantizationType as Encoding
from gguf import TokenType
from numpy.typing import NDArray

from skillyard.core.results import Progress
from skillyard.models.local import Steps

_ROWS_AT_ONCE = 256
"""Few enough for the quantizer's temporary arrays to stay in the processor's cache."""


class _Tensor(msgspec.Struct, frozen=True):
    name: str
    shape: tuple[int, ...]
    file: Path
    offset: int

    @property
    def source_bytes(self) -> int:
        return 2 * math.prod(self.shape)

    @property
    def encoding(self) -> Encoding:
        if len(self.shape) == 1:
            return Encoding.F32
        # The embedding is also the output layer, where rounding errors cost the most.
        return Encoding.Q8_0 if self.name == "token_embd.weight" else Encoding.Q4_0


def convert(folder: Path, target: Path, title: str) -> Steps[None]:
    config = json.loads((folder / "config.json").read_bytes())
    files, layers = sorted(folder.glob("*.safetensors")), config["num_hidden_layers"]
    tensors = [tensor for file in files for tensor in _list_tensors(file, layers)]
    with closing(gguf.GGUFWriter(target, "smollm3")) as writer:
        writer.add_name(title)
        _describe_model(writer, config)
        _describe_tokenizer(writer, config, json.loads((folder / "tokenizer.json").read_bytes()))
        for tensor in tensors:
            size = math.prod(gguf.quant_shape_to_byte_shape(tensor.shape, tensor.encoding))
            writer.add_tensor_info(tensor.name, tensor.shape, np.dtype("f4"), size, tensor.encoding)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_ti_data_to_file()

        done, total = 0, sum(tensor.source_bytes for tensor in tensors)
        for tensor in tensors:
            writer.write_tensor_data(_encode(tensor, config))
            done += tensor.source_bytes
            yield Progress(f"Converting {title}", done, total)


def _list_tensors(file: Path, layers: int) -> list[_Tensor]:
    """Read the index of a safetensors file, which holds its length, the JSON, then the data."""
    with file.open("rb") as weights:
        length = int.from_bytes(weights.read(8), "little")
        index = json.loads(weights.read(length))
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.SMOLLM3, layers)
    return [
        _Tensor(
            f"{names[name.removesuffix('.weight')]}.weight",
            tuple(entry["shape"]),
            file,
            8 + length + entry["data_offsets"][0],
        )
        for name, entry in index.items()
        if name != "__metadata__"
    ]


def _encode(tensor: _Tensor, config: dict[str, Any]) -> NDArray[Any]:
    flat = np.fromfile(tensor.file, "<u2", math.prod(tensor.shape), offset=tensor.offset)
    rows = flat.reshape(-1, tensor.shape[-1])
    if tensor.name.endswith("attn_q.weight"):
        rows = _interleave(rows, config["num_attention_heads"])
    elif tensor.name.endswith("attn_k.weight"):
        rows = _interleave(rows, config["num_key_value_heads"])
    encoded = []
    for start in range(0, len(rows), _ROWS_AT_ONCE):
        # A bfloat16 is the upper half of a float32.
        values = (rows[start : start + _ROWS_AT_ONCE].astype(np.uint32) << 16).view(np.float32)
        encoded.append(gguf.quantize(values, tensor.encoding))
    return np.concatenate(encoded)


def _interleave(rows: NDArray[Any], heads: int) -> NDArray[Any]:
    """Reorder rows for rotary embedding: Transformers pairs halves, llama.cpp neighbours."""
    return rows.reshape(heads, 2, -1, rows.shape[1]).swapaxes(1, 2).reshape(rows.shape)


def _describe_model(writer: gguf.GGUFWriter, config: dict[str, Any]) -> None:
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_Q4_0)
    writer.add_quantization_version(gguf.GGML_QUANT_VERSION)
    writer.add_vocab_size(config["vocab_size"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_dimension_count(config["hidden_size"] // config["num_attention_heads"])
    writer.add_rope_freq_base(config["rope_theta"])


def _describe_tokenizer(
    writer: gguf.GGUFWriter, config: dict[str, Any], tokenizer: dict[str, Any]
) -> None:
    added = tokenizer["added_tokens"]
    vocabulary = tokenizer["model"]["vocab"] | {token["content"]: token["id"] for token in added}
    tokens = sorted(vocabulary, key=vocabulary.__getitem__)
    kinds = {
        token["content"]: TokenType.CONTROL if token["special"] else TokenType.USER_DEFINED
        for token in added
    }
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smaug-bpe")  # llama.cpp's name for the way that it splits text
    writer.add_token_list(tokens)
    writer.add_token_types([kinds.get(token, TokenType.NORMAL) for token in tokens])
    writer.add_token_merges([" ".join(pair) for pair in tokenizer["model"]["merges"]])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)
