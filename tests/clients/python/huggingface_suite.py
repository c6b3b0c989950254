"""`./dev test huggingface`: the recipes of docs/huggingface.md, and a pretrained model."""

import pytest
import torch
from accelerate import PartialState
from transformers import AutoModelForCausalLM, AutoTokenizer

from ranks import EXAMPLES, run_torchrun
from test_manual import HUGGING_FACE_PAGE, scripts_of

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
PROMPT = "Why is the sky blue?"
# With no such interface, creating a group of Gloo's fails.
WITHOUT_GLOO = {"GLOO_SOCKET_IFNAME": "absent"}
SAVE_WEIGHTS = "import os, sys; torch.save(model.state_dict(), sys.argv[1] + os.environ['RANK'])"


@pytest.fixture(autouse=True)
def _on_cpus(monkeypatch, tmp_path):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    # Trainer makes its output folder in the current one.
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("script", scripts_of(HUGGING_FACE_PAGE), ids=["Trainer", "accelerate"])
def test_a_recipe_trains_as_on_gloo(script, tmp_path):
    assert script.count('"coterie"') == 1
    for backend, variables in (("coterie", WITHOUT_GLOO), ("gloo", {})):
        path = tmp_path / f"on_{backend}.py"
        path.write_text(script.replace('"coterie"', repr(backend)) + SAVE_WEIGHTS)
        run_torchrun(path, backend, **variables)
    # A sum of two ranks has the same bits in either order.
    for name in ("coterie0", "coterie1"):
        torch.testing.assert_close(torch.load(name), torch.load("gloo0"), rtol=0, atol=0)


def test_accelerate_still_refuses_the_name_on_cpus(monkeypatch):
    monkeypatch.setenv("LOCAL_RANK", "0")
    with pytest.raises(ValueError, match="coterie is not available"):
        PartialState(cpu=True, backend="coterie")


@pytest.fixture(scope="module")
def answer_of_one_process():
    tokenizer = AutoTokenizer.from_pretrained(MODEL)
    inputs = tokenizer.apply_chat_template(
        [{"role": "user", "content": PROMPT}], add_generation_prompt=True, return_tensors="pt"
    )
    model = AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32)
    tokens = model.generate(**inputs, max_new_tokens=32, do_sample=False)
    answer = tokenizer.decode(tokens[0, inputs["input_ids"].shape[1] :], skip_special_tokens=True)
    assert "blue" in answer
    return answer


# The model has three key-value heads, which two ranks cannot divide.
@pytest.mark.parametrize("size", [2, 3])
def test_the_example_answers_as_one_process_does(size, answer_of_one_process):
    arguments = [EXAMPLES / "decode_torch.py", PROMPT, f"--model={MODEL}", "--tokens=32"]
    assert run_torchrun(*arguments, size=size, **WITHOUT_GLOO) == answer_of_one_process + "\n"
