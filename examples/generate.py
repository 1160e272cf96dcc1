"""Streams a language model's reply to a prompt, from a decoder that runs on kernelpick.

    python examples/generate.py "Why is the sky blue?" --bits 4

Needs the extra `examples`. The model is a Llama decoder that chats in ChatML, as SmolLM2 does.
llama.py has the decoder itself.
"""

import argparse
import io
import os
import sys
import time

import numpy as np
from checkpoint import fail, load_tokenizer, loading
from llama import BLOCK_SIZE, Decoder
from llama_files import MODEL, Model, open_model
from tokenizers.decoders import DecodeStream

SYSTEM = "You are a helpful AI assistant named SmolLM, trained by Hugging Face"  # as in its chat template
BITS = {"4": 4, "5": 5, "6": 6, "8": 8, "float": None}


class Chat:
    def __init__(self, model: str | Model = MODEL) -> None:
        self.tokenizer = load_tokenizer(model) if isinstance(model, str) else model.tokenizer()
        start, end = (self.tokenizer.token_to_id(token) for token in ("<|im_start|>", "<|im_end|>"))
        if start is None or end is None:
            raise ValueError("its tokenizer lacks <|im_start|> or <|im_end|>; only ChatML is supported")
        self.start, self.end = start, end
        # A special token's name in the text is spelled out, so that it cannot end the turn.
        self.tokenizer.encode_special_tokens = True

    def encode(self, prompt: str, system: str = SYSTEM) -> list[int]:
        def plain(text: str) -> list[int]:
            return list(self.tokenizer.encode(text, add_special_tokens=False).ids)

        ids = []
        for turn in (f"system\n{system}", f"user\n{prompt}"):
            ids += [self.start, *plain(turn), self.end, *plain("\n")]
        return [*ids, self.start, *plain("assistant\n")]


def add_model_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--model",
        default=MODEL,
        help="a name on the model hub, a folder, or a .gguf file (default: %(default)s)",
    )
    parser.add_argument(
        "--block-size",
        type=int,
        choices=[16, 32, 64, 128],
        default=BLOCK_SIZE,
        help="weights that share a scale (default: %(default)s)",
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("prompt")
    parser.add_argument("--bits", choices=BITS, default="8", help="of the weights (default: %(default)s)")
    parser.add_argument("--max-tokens", type=int, default=256, help="of the reply (default: %(default)s)")
    parser.add_argument("--system", default=SYSTEM, help="the system message (default: SmolLM2's own)")
    parser.add_argument(
        "--tokenizer", help="a name or a folder with tokenizer.json (default: the model's own)"
    )
    add_model_options(parser)
    args = parser.parse_args()
    if not args.prompt.strip():
        fail("the prompt is empty")
    if any("\ud800" <= character <= "\udfff" for character in args.prompt + args.system):  # undecoded bytes
        fail("the prompt or the system message is not valid text in this locale's encoding")
    if args.max_tokens < 1:
        fail(f"--max-tokens is {args.max_tokens}; expected at least 1")
    with loading(args.model):
        model = open_model(args.model)
        config, context = model.config, model.config["max_position_embeddings"]
    with loading(args.tokenizer or args.model):
        chat = Chat(args.tokenizer or model)
    prompt = chat.encode(args.prompt, args.system)
    if len(prompt) >= context:
        fail(f"the prompt is too long: {len(prompt)} tokens in the chat format; at most {context - 1} fit")
    with loading(args.model):
        if max(prompt) >= model.vocabulary_size:
            raise ValueError(
                f"it has {model.vocabulary_size} tokens, and the tokenizer gave number {max(prompt)}"
            )
        decoder = Decoder(model, BITS[args.bits], args.block_size)

    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # the output's encoding may lack a character of the reply
    stops = {chat.end, *np.ravel(config.get("eos_token_id", [])).tolist()}
    stream = DecodeStream(skip_special_tokens=True)
    times = [time.perf_counter()]
    try:
        for token in decoder.generate(prompt, min(args.max_tokens, context - len(prompt))):
            times.append(time.perf_counter())
            if token in stops:
                break
            print(
                stream.step(chat.tokenizer, token) or "", end="", flush=True
            )  # None inside a multi-byte character
    finally:
        print(flush=True)

    # The first token comes from the pass over the prompt, so generation is timed from there.
    count = len(times) - 1
    report = f"prompt: {len(prompt)} tokens, {len(prompt) / (times[1] - times[0]):.1f} tokens/s"
    report += f"; generation: {count} tokens" if count > 1 else "; generation: 1 token"
    if count > 1:
        report += f", {(count - 1) / (times[-1] - times[1]):.1f} tokens/s"
    print(report if token in stops else f"{report}; stopped at the limit", file=sys.stderr)


if __name__ == "__main__":
    try:
        main()
    except KeyboardInterrupt:
        fail("interrupted")
    except BrokenPipeError:  # the reader has gone, and the flush at exit would fail again
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
