"""Writes smollm2_logits.json. Run it in an environment of its own, with torch and transformers."""

import json
from pathlib import Path

import torch
import transformers

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
PROMPTS = [
    "Why is the sky blue?",
    "Write a Python function that reverses a string.",
    "Größe, 大小 and 🙂: what do they mean?",
    "\n  What is 17 + 25?\n",
    "Summarise this:\n{prose}",
]

torch.set_grad_enabled(False)
here = Path(__file__).parent
prose = (here / "prose.txt").read_text(encoding="utf-8")
tokenizer = transformers.AutoTokenizer.from_pretrained(MODEL)
model = transformers.AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32)

cases = []
for prompt in PROMPTS:
    chat = [{"role": "user", "content": prompt.format(prose=prose)}]
    inputs = tokenizer.apply_chat_template(chat, add_generation_prompt=True, return_tensors="pt")
    length = inputs["input_ids"].shape[1]
    logits = model(**inputs).logits[0, -1]
    tokens = logits.topk(8).indices.tolist() + list(range(0, len(logits), 2048))
    reply = model.generate(**inputs, do_sample=False, max_new_tokens=16)[0, length:].tolist()
    sample = {token: round(logits[token].item(), 5) for token in tokens}
    cases.append({"prompt": prompt, "length": length, "logits": sample, "reply": reply})

ids = tokenizer(prose, return_tensors="pt").input_ids
result = {
    "versions": {"torch": torch.__version__, "transformers": transformers.__version__},
    "perplexity": round(model(ids, labels=ids).loss.exp().item(), 4),
    "cases": cases,
}
(here / "smollm2_logits.json").write_text(json.dumps(result) + "\n")
