"""The quick test of the example that decodes. huggingface_suite.py runs a pretrained model."""

import os
import runpy
from importlib.util import find_spec

import pytest
import torch
import torch.distributed as dist

from ranks import EXAMPLES, on_ranks
from torch_world import join


@pytest.mark.skipif(not find_spec("transformers"), reason="transformers is not installed")
@on_ranks(2)
def test_a_split_model_decodes_as_one_process_does(rank):
    os.environ["CUDA_VISIBLE_DEVICES"] = ""
    from transformers import LlamaConfig, LlamaForCausalLM

    example = runpy.run_path(EXAMPLES / "decode_torch.py")
    join(rank)
    torch.manual_seed(0)
    for heads in (4, 3):
        config = LlamaConfig(
            vocab_size=256,
            hidden_size=48,
            intermediate_size=64,
            num_hidden_layers=2,
            num_attention_heads=12,
            num_key_value_heads=heads,
            initializer_range=0.5,
            eos_token_id=None,
        )
        whole = LlamaForCausalLM(config).eval()
        # With the usual weights, all ones, one norm could be taken for another.
        for name, weight in whole.named_parameters():
            if "norm" in name:
                torch.nn.init.uniform_(weight, 0.5, 1.5)
        folder = rank.folder / f"model{heads}"
        whole.save_pretrained(folder)
        dist.barrier()
        shard = example["load_shard"](str(folder))

        for layer in shard.model.layers:
            for weight in (layer.self_attn.k_proj.weight, layer.mlp.down_proj.weight):
                assert weight.to_local().numel() * rank.size == weight.numel()
                assert dist.get_backend(weight.device_mesh.get_group()) == "coterie"
        prompt = torch.tensor([[1, 5, 9]])
        expected = whole.generate(prompt, max_new_tokens=12)
        assert len(expected.unique()) > 8
        assert torch.equal(shard.generate(prompt, max_new_tokens=12), expected)
        example["fuse_norms"](shard)
        assert torch.equal(shard.generate(prompt, max_new_tokens=12), expected)
    dist.destroy_process_group()
