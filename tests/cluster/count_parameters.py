"""Writes a config.json of each named family into a folder, and prints what transformers counts."""

import json
import sys

import torch
import transformers

# The sizes differ from each other, so that no mistaken product gives the same count.
SIZES = dict(
    vocab_size=1009,
    hidden_size=192,
    intermediate_size=211,
    moe_intermediate_size=53,
    num_hidden_layers=6,
    num_attention_heads=12,
    num_key_value_heads=4,
    head_dim=32,
    num_experts_per_tok=2,
    pad_token_id=0,
)
SWITCHES = "attention_bias mlp_bias lm_head_bias use_qk_norm qk_layernorm tie_word_embeddings"


def main(folder, *families):
    counts = {}
    for family in families:
        usual = transformers.AutoConfig.for_model(family)
        sizes = {key: value for key, value in SIZES.items() if hasattr(usual, key)}
        flipped = {key: not getattr(usual, key) for key in SWITCHES.split() if hasattr(usual, key)}
        for name, changes in ("usual", {}), ("flipped", flipped):
            config = transformers.AutoConfig.for_model(family, **sizes, **changes)
            with torch.device("meta"):
                model = transformers.AutoModelForCausalLM.from_config(config)
            path = f"{folder}/{family}-{name}.json"
            config.to_json_file(path, use_diff=False)
            counts[path] = sum(tensor.numel() for tensor in model.parameters())
    print(json.dumps(counts))


if __name__ == "__main__":
    main(*sys.argv[1:])
