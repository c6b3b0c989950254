"""Tensor-parallel decoding of a Hugging Face model: torchrun --nproc-per-node 2 decode_torch.py"""

import argparse
import sys
import time
from functools import partial
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor, nn
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer, PreTrainedModel
from transformers.distributed import DistributedConfig

import coterie.torch

# A rank cannot compute part of a head. With this plan the ranks still split the attention's
# weights, but each gathers the projections and computes every head.
ALL_HEADS_ON_EACH_RANK = {
    "model.layers.*.self_attn.q_proj": "colwise_gather_output",
    "model.layers.*.self_attn.k_proj": "colwise_gather_output",
    "model.layers.*.self_attn.v_proj": "colwise_gather_output",
    "model.layers.*.self_attn.o_proj": "rowwise_split_input",
}


def load_shard(name: str) -> PreTrainedModel:
    """Loads this rank's part of the model. transformers uses the default group's backend."""
    size = dist.get_world_size()
    config = AutoConfig.from_pretrained(name)
    heads = getattr(config, "num_key_value_heads", config.num_attention_heads)
    plan = ALL_HEADS_ON_EACH_RANK if heads % size else "auto"
    # In bf16 the ranks would round their partial sums, which can change a token.
    return AutoModelForCausalLM.from_pretrained(
        name, dtype=torch.float32, distributed_config=DistributedConfig(tp_size=size, tp_plan=plan)
    )


def partial_product(linear: Any, x: Tensor) -> Tensor:
    """This rank's term of a projection whose input is split. The sum is left to the caller."""
    if x.shape[-1] == linear.in_features:
        x = x.chunk(dist.get_world_size(), -1)[dist.get_rank()]
    return nn.functional.linear(x, linear.weight.to_local())


def sum_and_norm(term: Tensor, residual: Tensor, norm: Any) -> tuple[Tensor, Tensor]:
    return coterie.torch.all_reduce_rms_norm(term, residual, norm.weight, norm.variance_epsilon)


def fused_layer(layer: Any, next_norm: Any, state: Any, **arguments: Any) -> tuple[Tensor, Tensor]:
    """Layers pass on the pair of the normalized input and the residual. The first gets a tensor."""
    x, residual = state if isinstance(state, tuple) else (layer.input_layernorm(state), state)
    term, _ = layer.self_attn(hidden_states=x, **arguments)
    x, residual = sum_and_norm(term, residual, layer.post_attention_layernorm)
    return sum_and_norm(layer.mlp(x), residual, next_norm)


def fuse_norms(model: PreTrainedModel) -> None:
    """Joins each all-reduce of a split Llama with the addition and the norm that follow it."""
    config, body = model.config, model.model
    if config.model_type != "llama" or config.attention_bias or config.mlp_bias:
        sys.exit("--fused needs a model of the type llama, without biases")
    if dist.get_world_size() == 1:
        sys.exit("--fused needs at least two ranks")
    next_norms = [*(layer.input_layernorm for layer in body.layers[1:]), body.norm]
    for layer, next_norm in zip(body.layers, next_norms, strict=True):
        for linear in (layer.self_attn.o_proj, layer.mlp.down_proj):
            linear.forward = partial(partial_product, linear)
        layer.forward = partial(fused_layer, layer, next_norm)
    # The last layer has already applied the final norm.
    body.norm.forward = lambda state: state[0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prompt", nargs="?", default="Why is the sky blue?")
    parser.add_argument(
        "--model",
        default="HuggingFaceTB/SmolLM2-1.7B-Instruct",
        help="a chat model's name on the Hub, or its folder (default: %(default)s)",
    )
    parser.add_argument("--tokens", type=int, default=64, help="the most to decode (default: 64)")
    parser.add_argument(
        "--fused", action="store_true", help="fuse each all-reduce with the norm that follows it"
    )
    args = parser.parse_args()

    dist.init_process_group("coterie")
    model = load_shard(args.model)
    if args.fused:
        fuse_norms(model)
    tokenizer = AutoTokenizer.from_pretrained(args.model)
    inputs = tokenizer.apply_chat_template(
        [{"role": "user", "content": args.prompt}], add_generation_prompt=True, return_tensors="pt"
    ).to(model.device)

    start = time.perf_counter()
    # Every rank gets the same logits, so without sampling every rank picks the same token.
    outputs = model.generate(**inputs, max_new_tokens=args.tokens, do_sample=False)
    seconds = time.perf_counter() - start
    tokens = outputs[0, inputs["input_ids"].shape[1] :]
    if dist.get_rank() == 0:
        print(tokenizer.decode(tokens, skip_special_tokens=True))
        print(f"{len(tokens) / seconds:.1f} tokens per second", file=sys.stderr)
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
