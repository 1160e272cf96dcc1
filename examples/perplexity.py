"""Measures what quantisation costs the model of generate.py on a text.

    python examples/perplexity.py tests/samples/prose.txt

Needs the extra `examples`. KL is the mean Kullback-Leibler divergence, in nats, of a model's predictions from
those of the float model.
"""

import argparse
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from checkpoint import Floats, fail, loading
from generate import BITS, add_model_options
from llama import CHUNK, Decoder
from llama_files import open_model


class Predictions:
    """Of every token of a text but the first, given all those before it."""

    def __init__(self, decoder: Decoder, ids: Sequence[int]) -> None:
        self.logits, self.targets = decoder.logits, ids[1:]
        self.states = decoder(ids[:-1], decoder.new_cache(len(ids)))

    def __iter__(self) -> Iterator[tuple[Floats, Sequence[int]]]:
        """Some tokens' log-probabilities at a time, since all of them would take much memory."""
        for first in range(0, len(self.states), CHUNK):
            logits = self.logits(self.states[first : first + CHUNK])
            logits -= logits.max(-1, keepdims=True)
            yield logits - np.log(np.exp(logits).sum(-1, keepdims=True)), self.targets[first : first + CHUNK]

    def score(self, exact: "Predictions") -> tuple[float, float]:
        """The perplexity, and the KL divergence from `exact`."""
        loss = divergence = 0.0
        for (logs, targets), (exact_logs, _) in zip(self, exact, strict=True):
            loss -= logs[np.arange(len(logs)), targets].sum(dtype=np.float64)
            divergence += (np.exp(exact_logs) * (exact_logs - logs)).sum(dtype=np.float64)
        return float(np.exp(loss / len(self.states))), float(divergence / len(self.states))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("text", type=Path, help="a file in UTF-8")
    parser.add_argument(
        "--gguf", action="append", default=[], metavar="FILE", help="also score this form of the model"
    )
    add_model_options(parser)
    args = parser.parse_args()
    try:
        text = args.text.read_text(encoding="utf-8")
    except (OSError, UnicodeError) as error:
        fail(f"cannot read the text: {error}")
    with loading(args.model):
        model = open_model(args.model)
        context, ids = model.config["max_position_embeddings"], model.tokenizer().encode(text).ids
    if not 2 <= len(ids) <= context:
        fail(f"the text has {len(ids)} tokens; expected from 2 to {context}")

    print(f"Over {len(ids)} tokens: bits, MB, perplexity, KL")
    exact = None
    rows = [(name, args.model, BITS[name]) for name in reversed(BITS)]
    for name, source, bits in rows + [(Path(file).name, file, 8) for file in args.gguf]:
        with loading(source):
            scored = model if source == args.model else open_model(source)
            if scored.vocabulary_size != model.vocabulary_size:
                raise ValueError(f"it has {scored.vocabulary_size} tokens, not {model.vocabulary_size}")
            decoder = Decoder(scored, bits, args.block_size)
        predictions = Predictions(decoder, ids)
        perplexity, divergence = predictions.score(exact := exact or predictions)
        print(f"  {name:5} {decoder.nbytes / 1e6:8.1f} {perplexity:8.2f} {divergence:8.4f}", flush=True)


if __name__ == "__main__":
    try:
        main()
    except KeyboardInterrupt:
        fail("interrupted")
