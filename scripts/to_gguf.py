"""Converts a small Llama-style model with a SmolLM tokenizer from Hugging Face's files to GGUF.

Usage: to_gguf.py MODEL_DIRECTORY OUTPUT_FILE
"""

import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from numpy.typing import NDArray

Tensor = NDArray[np.float32]


def read_json(path: Path) -> dict[str, Any]:
    document: dict[str, Any] = json.loads(path.read_bytes())
    return document


def read_tensors(path: Path) -> Iterator[tuple[str, Tensor]]:
    """Yields each BF16 tensor of a safetensors file as F32, because NumPy has no BF16."""
    data = path.read_bytes()
    data_offset = 8 + int.from_bytes(data[:8], "little")
    header = json.loads(data[8:data_offset])
    header.pop("__metadata__", None)
    for name, entry in header.items():
        if entry["dtype"] != "BF16":
            sys.exit(f"{path}: tensor {name} is {entry['dtype']}, and only BF16 is supported.")
        start, end = entry["data_offsets"]
        upper_halves = np.frombuffer(data[data_offset + start : data_offset + end], dtype="<u2")
        yield name, (upper_halves.astype(np.uint32) << 16).view(np.float32).reshape(entry["shape"])


def add_hyperparameters(writer: gguf.GGUFWriter, config: dict[str, Any]) -> None:
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])


def add_tokenizer(writer: gguf.GGUFWriter, directory: Path, config: dict[str, Any]) -> None:
    tokenizer = read_json(directory / "tokenizer.json")
    ids: dict[str, int] = tokenizer["model"]["vocab"]
    tokens = sorted(ids, key=lambda token: ids[token])
    special_tokens = {token["content"] for token in tokenizer["added_tokens"] if token["special"]}
    merges = tokenizer["model"]["merges"]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types(
        [gguf.TokenType.CONTROL if token in special_tokens else gguf.TokenType.NORMAL for token in tokens]
    )
    writer.add_token_merges([merge if isinstance(merge, str) else " ".join(merge) for merge in merges])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)
    writer.add_chat_template(read_json(directory / "tokenizer_config.json")["chat_template"])


def add_weights(writer: gguf.GGUFWriter, directory: Path, config: dict[str, Any]) -> None:
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    rotary_head_counts = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    for name, tensor in read_tensors(directory / "model.safetensors"):
        # llama.cpp rotates neighbouring rows, where Hugging Face rotates the two halves of a head.
        if head_count := rotary_head_counts.get(name.split(".")[-2]):
            tensor = tensor.reshape(head_count, 2, -1, tensor.shape[1]).swapaxes(1, 2).reshape(tensor.shape)
        gguf_name = names.get_name(name, try_suffixes=(".weight",))
        if gguf_name is None:
            sys.exit(f"Tensor {name} is not part of a Llama model.")
        writer.add_tensor(gguf_name, tensor.astype(np.float16) if tensor.ndim == 2 else tensor)


def main() -> None:
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    directory = Path(sys.argv[1])
    config = read_json(directory / "config.json")
    writer = gguf.GGUFWriter(sys.argv[2], "llama")
    add_hyperparameters(writer, config)
    add_tokenizer(writer, directory, config)
    add_weights(writer, directory, config)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    main()
