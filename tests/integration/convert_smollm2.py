"""SmolLM2 (Llama architecture, bf16 safetensors) -> Q8_0 GGUF. Needs only gguf, numpy, huggingface_hub."""

import json
import struct
import sys
from pathlib import Path

import gguf
import numpy as np
from huggingface_hub import snapshot_download

src = Path(
    snapshot_download(
        "HuggingFaceTB/SmolLM2-135M-Instruct",
        allow_patterns=["config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors"],
    )
)
c, tok, tc = (json.loads((src / n).read_text()) for n in ("config.json", "tokenizer.json", "tokenizer_config.json"))
w = gguf.GGUFWriter(sys.argv[1], "llama")
H = c["num_attention_heads"]
KV = c["num_key_value_heads"]
L = c["num_hidden_layers"]
w.add_name("SmolLM2-135M-Instruct")
w.add_block_count(L)
w.add_context_length(c["max_position_embeddings"])
w.add_embedding_length(c["hidden_size"])
w.add_feed_forward_length(c["intermediate_size"])
w.add_head_count(H)
w.add_head_count_kv(KV)
w.add_rope_freq_base(c["rope_theta"])
w.add_rope_dimension_count(c["hidden_size"] // H)
w.add_layer_norm_rms_eps(c["rms_norm_eps"])
w.add_file_type(gguf.LlamaFileType.MOSTLY_Q8_0)
w.add_quantization_version(gguf.GGML_QUANT_VERSION)
vocab = sorted(tok["model"]["vocab"], key=tok["model"]["vocab"].get)
special = {t["id"] for t in tok["added_tokens"] if t["special"]}
w.add_tokenizer_model("gpt2")
w.add_tokenizer_pre("smollm")
w.add_token_list(vocab)
w.add_token_types([gguf.TokenType.CONTROL if i in special else gguf.TokenType.NORMAL for i in range(len(vocab))])
w.add_token_merges([m if isinstance(m, str) else " ".join(m) for m in tok["model"]["merges"]])
w.add_bos_token_id(c["bos_token_id"])
w.add_eos_token_id(c["eos_token_id"])
w.add_add_bos_token(False)
w.add_chat_template(tc["chat_template"])
raw = (src / "model.safetensors").read_bytes()
n = struct.unpack("<Q", raw[:8])[0]
names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, L)
for k, m in json.loads(raw[8 : 8 + n]).items():
    if k == "__metadata__":
        continue
    assert m["dtype"] == "BF16"
    a, b = m["data_offsets"]
    t = (np.frombuffer(raw, "<u2", (b - a) // 2, 8 + n + a).astype("<u4") << 16).view("<f4").reshape(m["shape"])
    if "q_proj" in k or "k_proj" in k:  # HF rotary layout -> ggml's
        h = H if "q_proj" in k else KV
        t = t.reshape(h, 2, -1, t.shape[1]).swapaxes(1, 2).reshape(t.shape)
    name = names.get_name(k, try_suffixes=(".weight",))
    Q = gguf.GGMLQuantizationType.Q8_0
    if t.ndim == 2:
        w.add_tensor(name, gguf.quants.quantize(t, Q), raw_dtype=Q)
    else:
        w.add_tensor(name, t)
w.write_header_to_file()
w.write_kv_data_to_file()
w.write_tensors_to_file()
w.close()
