"""The races of transformers' models after `convert`, beside what PyTorch itself can do with them."""

import copy
import warnings
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import embed
import torch
from torch.utils.mkldnn import to_mkldnn

from comparison.model_files import SMOLLM
from comparison.onnx_models import tokens_of
from comparison.race import SECONDS_FOR_A_MODEL, TORCH, Race
from kernelpick.torch import convert

Work = Callable[[Any], torch.Tensor]


@cache
def _forms(name: str, bits: int | None) -> tuple[Any, Any, dict[str, Any]]:
    """The stock model, ours, and the peers."""
    from transformers import AutoModel, AutoModelForCausalLM, logging

    logging.disable_progress_bar()
    stock = (AutoModelForCausalLM if name == SMOLLM else AutoModel).from_pretrained(name, dtype=torch.float32)
    with warnings.catch_warnings(action="ignore"):  # PyTorch means to move both to other packages
        if bits:
            peers = {
                f"{TORCH}, dynamic int8": torch.ao.quantization.quantize_dynamic(stock, {torch.nn.Linear})
            }
        else:  # its usual products are MKL's, which use only AVX2 on AMD's CPUs
            peers = {TORCH: stock, f"{TORCH}, oneDNN layers": to_mkldnn(copy.deepcopy(stock))}
    return stock, convert(copy.deepcopy(stock), bits=bits), peers


def _race(name: str, bits: int | None, checked: Work, timed: Work | None = None) -> Race:
    stock, ours, peers = _forms(name, bits)

    def of(work: Work) -> Race:
        work = torch.inference_mode()(work)
        return Race(
            partial(work, ours),
            {key: partial(work, each) for key, each in peers.items()},
            0,
            SECONDS_FOR_A_MODEL,
        )

    want = torch.inference_mode()(checked)(stock)
    of(checked).check_direction(want, 0.99, peers_least=0) if bits else of(checked).check(want, 2e-5)
    return of(timed or checked)


def prompt(count: int, bits: int | None) -> Race:
    ids = torch.from_numpy(tokens_of(SMOLLM, count))
    return _race(SMOLLM, bits, lambda model: model(ids, logits_to_keep=1).logits)


def generation(bits: int | None) -> Race:
    ids = torch.from_numpy(tokens_of(SMOLLM, 8))
    settings = {"max_new_tokens": 16, "min_new_tokens": 16, "do_sample": False}
    return _race(SMOLLM, bits, lambda model: model(ids).logits, lambda model: model.generate(ids, **settings))


def sentence(count: int, bits: int | None) -> Race:
    ids = torch.from_numpy(tokens_of(embed.MODEL, count))
    return _race(embed.MODEL, bits, lambda model: model(ids)[0])
