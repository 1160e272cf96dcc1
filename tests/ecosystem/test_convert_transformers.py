"""`convert` on transformers' real models."""

import copy
import re
from pathlib import Path

import pytest
from support import run_python

import kernelpick as kp

pytestmark = [pytest.mark.torch, pytest.mark.hub, pytest.mark.filterwarnings("ignore")]

SMOLLM, MINILM = "HuggingFaceTB/SmolLM2-135M-Instruct", "sentence-transformers/all-MiniLM-L6-v2"
TEXT = (Path(__file__).parents[1] / "samples/prose.txt").read_text(encoding="utf-8")
GREEDY = {"max_new_tokens": 12, "do_sample": False}


@pytest.fixture(scope="module")
def transformers(torch):
    with torch.no_grad():
        yield pytest.importorskip("transformers")


@pytest.fixture(scope="module")
def ids(transformers):
    return transformers.AutoTokenizer.from_pretrained(SMOLLM)(TEXT, return_tensors="pt").input_ids[:, :24]


def test_exact_weights_give_the_same_text_and_save_as_stock_ones(torch, transformers, ids, tmp_path):
    load = transformers.AutoModelForCausalLM.from_pretrained
    model = load(SMOLLM, dtype=torch.float32)
    want, text = model(ids).logits, model.generate(ids, **GREEDY)
    kp.torch.convert(model)
    assert not any(isinstance(each, torch.nn.Linear) for each in model.modules())
    assert (model(ids).logits - want).abs().max() < 1e-3 * want.abs().max()
    assert model.generate(ids, **GREEDY).equal(text)
    model.save_pretrained(tmp_path)
    assert load(tmp_path)(ids).logits.equal(want)


def test_rounded_weights_give_the_same_text_after_loading_without_avx(torch, transformers, ids, tmp_path):
    load = transformers.AutoModelForCausalLM.from_pretrained
    model = kp.torch.convert(load(SMOLLM, dtype=torch.float32), bits=8)
    model.save_pretrained(tmp_path)
    with pytest.raises(RuntimeError):  # and not random weights
        load(tmp_path)
    code = f"""
        import torch, transformers
        from safetensors.torch import load_file
        config = transformers.AutoConfig.from_pretrained({str(tmp_path)!r})
        model = kp.torch.convert(transformers.AutoModelForCausalLM.from_config(config).eval(), bits=8)
        model.load_state_dict(load_file({str(tmp_path / "model.safetensors")!r}))
        print(model.generate(torch.tensor({ids.tolist()}), **{GREEDY}).tolist())
    """
    result = run_python(code, KERNELPICK_DISABLE="avx")
    assert result.stdout.strip() == str(model.generate(ids, **GREEDY).tolist()), result.stderr


def test_bfloat16_as_it_loads_compiles_whole(torch, transformers, ids):
    model = transformers.AutoModelForCausalLM.from_pretrained(SMOLLM, num_hidden_layers=2)
    want = model(ids).logits
    got = torch.compile(kp.torch.convert(model), fullgraph=True, backend="aot_eager")(ids).logits
    assert (got.dtype, bool((got - want).abs().max() < 0.03 * want.abs().max())) == (torch.bfloat16, True)


def test_minilms_vectors_at_8_bits(torch, transformers):
    stock, tokenize = (
        transformers.AutoModel.from_pretrained(MINILM),
        transformers.AutoTokenizer.from_pretrained(MINILM),
    )
    model = kp.torch.convert(copy.deepcopy(stock), bits=8)
    for sentence in TEXT.split(". ")[:20]:
        tokens = tokenize(sentence, return_tensors="pt")
        assert torch.cosine_similarity(model(**tokens)[0].mean(1), stock(**tokens)[0].mean(1)) >= 0.999


def test_the_manuals_page(transformers, tmp_path, monkeypatch):
    page = (Path(__file__).parents[2] / "docs/pytorch.md").read_text(encoding="utf-8")
    monkeypatch.chdir(tmp_path)
    exec("".join(re.findall("```python\n(.*?)```", page, re.DOTALL)), {})
