"""Runs encoder-decoders such as T5, and models with a classification head, one prompt at a time.

An encoder-decoder's encoder gets the prompt as plain text, and each label is scored as the start of the decoder's text.
They run on transformers, one prompt at a time. T5's tokenizer reads a line break as a space, and knows neither `<` nor
braces. So prefer a serializer that writes sentences.
"""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from tabgate.engines.interface import Replies, Reply
from tabgate.engines.local.chat_template import TokenIds
from tabgate.engines.local.forward_pass import Float32Head, ModelRunner
from tabgate.engines.local.label_scoring import DECODER_SEPARATOR
from tabgate.engines.local.model import LocalModel
from tabgate.engines.local.partial_reply import NonFiniteScore
from tabgate.engines.local.weight_loading import is_peft_model


class EncoderDecoder(ModelRunner):
    def __init__(self, source: LocalModel, dtype: str, device: str, tree: bool = False) -> None:
        super().__init__(source, dtype, device, tree=False)
        self.decoder_start = decoder_start_token(source)

    def last_logits(self, sequences: Sequence[TokenIds]) -> Iterator[tuple[NDArray[np.int64], Tensor]]:
        """The labels of one prompt come one after the other, and share its pass through the encoder."""
        latest, encoded = None, None
        for number, ids in enumerate(sequences):
            prompt, reply = split_at_decoder(ids)
            if prompt != latest or is_peft_model(self.model):
                latest, encoded = prompt, None
            with torch.no_grad():
                output = self.model(
                    input_ids=self.tensor(np.array([prompt])),
                    attention_mask=self.tensor(np.ones((1, len(prompt)), dtype=np.int64)),
                    decoder_input_ids=self.tensor(np.array([[self.decoder_start, *reply]])),
                    encoder_outputs=encoded,
                    use_cache=False,
                )
            encoded = (output.encoder_last_hidden_state,)
            yield np.array([number]), output.logits[0, -1:]


class SequenceClassifier(ModelRunner):
    def classify(self, encoded: Sequence[TokenIds], labels: Sequence[str], own_labels: Sequence[str]) -> Replies:
        """Score `labels`, which are among the head's `own_labels`, in any order."""
        places = [own_labels.index(label) for label in labels]
        for number, ids in enumerate(encoded):
            logprobs = torch.log_softmax(self._outputs(ids), dim=-1)
            yield number, Reply(tuple(logprobs[places].tolist()), own_labels[int(logprobs.argmax())], len(ids))

    def regress(self, encoded: Sequence[TokenIds]) -> Replies:
        """Yield the head's single output as the text of a reply."""
        for number, ids in enumerate(encoded):
            text = np.format_float_positional(self._outputs(ids).item(), trim="-")
            yield number, Reply(text=text, prompt_tokens=len(ids))

    def _outputs(self, ids: TokenIds) -> Tensor:
        with torch.no_grad():
            outputs: Tensor = self.model(input_ids=self.tensor(ids).long()[None]).logits[0].cpu().double()
        if not outputs.isfinite().all():
            raise NonFiniteScore
        return outputs

    def _upcast_head(self) -> None:
        for name, layer in list(self.model.named_modules()):
            is_last = isinstance(layer, torch.nn.Linear) and layer.out_features == self.model.config.num_labels
            if is_last and "lora_" not in name:
                self.model.set_submodule(name, Float32Head(layer))


def decoder_start_token(source: LocalModel) -> int:
    start = getattr(source.config, "decoder_start_token_id", None)
    return int(source.config.pad_token_id if start is None else start)


def split_at_decoder(ids: TokenIds) -> tuple[list[int], list[int]]:
    tokens: list[int] = ids.tolist()
    border = tokens.index(DECODER_SEPARATOR)
    return tokens[:border], tokens[border + 1 :]
