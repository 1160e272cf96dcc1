"""Measures what quantisation costs the model of generate.py, as its perplexity on a text.

    python examples/perplexity.py tests/samples/prose.txt

Needs the extra `examples`.
"""

import argparse
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from checkpoint import fail, load_tokenizer, loading
from generate import BITS, CHUNK, Decoder, add_model_options, llama_config


def perplexity(decoder: Decoder, ids: Sequence[int]) -> float:
    """Of every token but the first, given all those before it."""
    states, loss = decoder(ids[:-1], decoder.new_cache(len(ids))), 0.0
    for first in range(0, len(states), CHUNK):
        logits = decoder.logits(states[first : first + CHUNK])
        logits -= logits.max(-1, keepdims=True)
        right = logits[np.arange(len(logits)), ids[first + 1 : first + 1 + CHUNK]]
        loss += (np.log(np.exp(logits).sum(-1)) - right).sum(dtype=np.float64)
    return float(np.exp(loss / len(states)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("text", type=Path, help="a file in UTF-8")
    add_model_options(parser)
    args = parser.parse_args()
    try:
        text = args.text.read_text(encoding="utf-8")
    except (OSError, UnicodeError) as error:
        fail(f"cannot read the text: {error}")
    with loading(args.model):
        context = llama_config(args.model)["max_position_embeddings"]
        ids = load_tokenizer(args.model).encode(text).ids
    if not 2 <= len(ids) <= context:
        fail(f"the text has {len(ids)} tokens; expected from 2 to {context}")

    print(f"Perplexity over {len(ids)} tokens:")
    for name in reversed(BITS):
        with loading(args.model):
            decoder = Decoder(args.model, BITS[name], args.block_size)
        print(f"  {name:5} {perplexity(decoder, ids):8.2f}")


if __name__ == "__main__":
    try:
        main()
    except KeyboardInterrupt:
        fail("interrupted")
