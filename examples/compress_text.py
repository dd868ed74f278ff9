"""A lossless text compressor on a language model.

    python compress_text.py compress notes.txt notes.tw
    python compress_text.py decompress notes.tw notes.txt

The compressor finds the probabilities of all the tokens in one pass. The decompressor must find
them a token at a time, perhaps on another CPU, and one different bit can garble all that follows.
Under tilewise's switch no bit differs.

Needs transformers and constriction, and downloads the model (270 MB) once. constriction has no
wheel for Linux on Arm.
"""

import argparse
import struct
import zlib
from pathlib import Path
from typing import Any

import constriction
import numpy as np
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

import tilewise.torch as twt

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
WINDOW = 512  # tokens, after which the model starts afresh
HEADER = struct.Struct("<II")  # the number of tokens, and their checksum
CATEGORICAL = constriction.stream.model.Categorical(perfect=False)


def probabilities(output: Any) -> Any:
    return output.logits[0].float().softmax(-1).numpy()


def checksum(tokens: list[int]) -> int:
    return zlib.crc32(np.array(tokens, "<i4").tobytes())


@torch.inference_mode()
def compress(model: Any, tokens: list[int]) -> bytes:
    encoder = constriction.stream.queue.RangeEncoder()
    for start in range(0, len(tokens), WINDOW):
        window = tokens[start : start + WINDOW]
        output = model(torch.tensor([[model.config.bos_token_id, *window[:-1]]]))
        encoder.encode(np.array(window, np.int32), CATEGORICAL, probabilities(output))
    words: bytes = encoder.get_compressed().astype("<u4").tobytes()
    return HEADER.pack(len(tokens), checksum(tokens)) + words


@torch.inference_mode()
def decompress(model: Any, data: bytes) -> list[int]:
    count, expected = HEADER.unpack_from(data)
    decoder = constriction.stream.queue.RangeDecoder(np.frombuffer(data[HEADER.size :], "<u4"))
    tokens = []
    for place in range(count):
        if place % WINDOW == 0:
            token, cache = model.config.bos_token_id, None
        output = model(torch.tensor([[token]]), cache=cache, use_cache=True)
        token, cache = int(decoder.decode(CATEGORICAL, probabilities(output))[0]), output.cache
        tokens.append(token)
    if checksum(tokens) != expected:
        raise ValueError("the file is damaged, or was compressed with another model")
    return tokens


def main() -> None:
    parser = argparse.ArgumentParser(description="Compress UTF-8 text with a language model.")
    parser.add_argument("action", choices=["compress", "decompress"])
    parser.add_argument("source", type=Path)
    parser.add_argument("destination", type=Path)
    arguments = parser.parse_args()
    source = arguments.source.read_bytes()

    twt.enable()  # before the model computes its rotary frequencies
    tokenizer: Any = AutoTokenizer.from_pretrained(MODEL, clean_up_tokenization_spaces=False)
    model = AutoModelForCausalLM.from_pretrained(MODEL, dtype="float32")
    twt.pack_weights(model)

    if arguments.action == "compress":
        tokens = tokenizer.encode(source.decode(), add_special_tokens=False)
        if tokenizer.decode(tokens).encode() != source:
            parser.error("the text has characters that the model's tokenizer would lose")
        result = compress(model, tokens)
    else:
        result = tokenizer.decode(decompress(model, source)).encode()
    arguments.destination.write_bytes(result)
    print(f"{len(source)} bytes became {len(result)}")


if __name__ == "__main__":
    main()
