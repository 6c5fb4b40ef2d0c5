"""A language model with a script in place of training, so that a real server needs no download.

Its vocabulary holds the pieces of the study's call, and its weights lead from each piece to the next. A limit of
N tokens therefore cuts the call after piece N, and the server's own parser and HTTP code do the rest.
"""

import json
import re
import tomllib
from itertools import pairwise
from pathlib import Path
from string import Template

import gguf
import msgspec
import numpy as np

from benchlib.cases.shapes import CLASSIC_STOP, SHAPES

WIDTH = 64
END = 2  # the token that ends a reply
# Dimensions of the residual stream. Each piece has one more, from _PIECES up.
_ANY, _OTHER, _RESULT, _ANSWERED, _DONE, _PIECES = range(6)


class Family(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    call: str
    result: str
    template: str
    done: str = "Done."
    end: str = "</s>"

    @property
    def pieces(self) -> list[str]:
        """The call, split after the tool's name, after the path and in each line. No two pieces are alike."""
        tool, arguments = SHAPES["file"].tool, SHAPES["file"].calls[0]
        text = Template(self.call).substitute(arguments, tool=tool, json=json.dumps(arguments))
        stops = "|".join([tool, re.escape(arguments["path"]), re.sub(r"\d", r"\\d", CLASSIC_STOP)])
        ends = [match.end() for match in re.finditer(stops, text)]
        return [text[start:end] for start, end in pairwise([0, *ends, len(text)])]

    @property
    def classic_limit(self) -> int:
        """The token limit that stops the call where the study's classic cut does."""
        return next(count for count, piece in enumerate(self.pieces, 1) if piece.endswith(CLASSIC_STOP))

    @property
    def vocabulary(self) -> list[str]:
        letters = [f"<0x{byte:02X}>" for byte in range(256)]
        return ["<unk>", "<s>", self.end, *letters, self.result, self.done, *self.pieces]


FAMILIES = msgspec.convert(
    tomllib.loads(Path(__file__).with_name("families.toml").read_text("utf-8")), dict[str, Family]
)


def weights(family: Family) -> dict[str, np.ndarray]:
    """One Llama block, by GGUF's names. Its attention head does one thing: it looks for a tool result."""
    size, count = len(family.vocabulary), len(family.pieces)
    first = size - count
    result, done = first - 2, first - 1
    embedding, output = np.zeros((2, size, WIDTH), np.float32)
    embedding[:, _ANY] = 1
    embedding[:done, _OTHER], output[first, _OTHER] = 1, 50
    embedding[result, _RESULT], output[done, _ANSWERED] = 1, 150
    embedding[done, _DONE], output[END, _DONE] = 1, 450
    for index, following in enumerate([*range(first + 1, size), END]):
        embedding[first + index, _PIECES + index], output[following, _PIECES + index] = 1, 50
    query, key, value, blank = np.zeros((4, WIDTH, WIDTH), np.float32)
    # Position barely turns a head's last dimension, so a result is found at any distance.
    query[-1, _ANY], key[-1, _RESULT], value[_ANSWERED, _RESULT] = 4, 4, 0.2
    block = {"attn_q": query, "attn_k": key, "attn_v": value, "attn_output": np.eye(WIDTH, dtype=np.float32)}
    block |= dict.fromkeys(("ffn_gate", "ffn_up", "ffn_down"), blank)
    block |= dict.fromkeys(("attn_norm", "ffn_norm"), np.ones(WIDTH, np.float32))
    outer = {"token_embd": embedding, "output_norm": np.ones(WIDTH, np.float32), "output": output}
    return outer | {f"blk.0.{name}": tensor for name, tensor in block.items()}


def write(family: Family, path: Path) -> None:
    vocabulary, kinds = family.vocabulary, gguf.TokenType
    fixed = [kinds.UNKNOWN, kinds.CONTROL, kinds.CONTROL, *[kinds.BYTE] * 256]
    file = gguf.GGUFWriter(path, "llama")
    file.add_file_type(gguf.LlamaFileType.ALL_F32)
    file.add_block_count(1)
    file.add_head_count(1)
    file.add_head_count_kv(1)
    file.add_embedding_length(WIDTH)
    file.add_feed_forward_length(WIDTH)
    file.add_context_length(2**17)
    file.add_rope_dimension_count(WIDTH)
    file.add_rope_freq_base(1e9)
    file.add_layer_norm_rms_eps(1e-6)
    file.add_tokenizer_model("llama")
    file.add_vocab_size(len(vocabulary))
    file.add_token_list(vocabulary)
    file.add_token_scores([0.0] * len(vocabulary))
    file.add_token_types(fixed + [kinds.USER_DEFINED] * (len(vocabulary) - len(fixed)))
    file.add_eos_token_id(END)
    file.add_add_space_prefix(False)
    file.add_chat_template(family.template)
    for name, tensor in weights(family).items():
        file.add_tensor(f"{name}.weight", tensor)
    file.write_header_to_file()
    file.write_kv_data_to_file()
    file.write_tensors_to_file()
    file.close()
