"""Models that read a prompt whole: encoder-decoders, and those with a classification head. They take one at a time.

An encoder-decoder's encoder gets the prompt as plain text, and each label is scored as the start of the decoder's text.
They run on transformers, one prompt at a time. T5's tokenizer reads a line break as a space, and knows neither `<` nor
braces. So prefer a serializer that writes sentences.
"""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from tabgate.engines.calls import Replies, Reply
from tabgate.engines.chat import Ids
from tabgate.engines.generated import NotFinite
from tabgate.engines.labels import DECODER
from tabgate.engines.loading import is_wrapped
from tabgate.engines.local import LocalModel
from tabgate.engines.network import Float32Head, Network


class EncoderDecoder(Network):
    def __init__(self, source: LocalModel, dtype: str, device: str, tree: bool = False) -> None:
        super().__init__(source, dtype, device, tree=False)
        self.decoder_start = decoder_start_of(source)

    def last_logits(self, sequences: Sequence[Ids]) -> Iterator[tuple[NDArray[np.int64], Tensor]]:
        """The labels of one prompt come one after the other, and share its pass through the encoder."""
        latest, encoded = None, None
        for number, ids in enumerate(sequences):
            prompt, reply = split_at_decoder(ids)
            if prompt != latest or is_wrapped(self.model):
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


class Classifier(Network):
    def classify(self, encoded: Sequence[Ids], labels: Sequence[str], own_labels: Sequence[str]) -> Replies:
        """`labels` are among its `own_labels`, in any order."""
        places = [own_labels.index(label) for label in labels]
        for number, ids in enumerate(encoded):
            logprobs = torch.log_softmax(self._outputs(ids), dim=-1)
            yield number, Reply(tuple(logprobs[places].tolist()), own_labels[int(logprobs.argmax())], len(ids))

    def regress(self, encoded: Sequence[Ids]) -> Replies:
        """The one output, written as a reply would be."""
        for number, ids in enumerate(encoded):
            text = np.format_float_positional(self._outputs(ids).item(), trim="-")
            yield number, Reply(text=text, prompt_tokens=len(ids))

    def _outputs(self, ids: Ids) -> Tensor:
        with torch.no_grad():
            outputs: Tensor = self.model(input_ids=self.tensor(ids).long()[None]).logits[0].cpu().double()
        if not outputs.isfinite().all():
            raise NotFinite
        return outputs

    def _widen_head(self) -> None:
        for name, layer in list(self.model.named_modules()):
            is_last = isinstance(layer, torch.nn.Linear) and layer.out_features == self.model.config.num_labels
            if is_last and "lora_" not in name:
                self.model.set_submodule(name, Float32Head(layer))


def decoder_start_of(source: LocalModel) -> int:
    start = getattr(source.config, "decoder_start_token_id", None)
    return int(source.config.pad_token_id if start is None else start)


def split_at_decoder(ids: Ids) -> tuple[list[int], list[int]]:
    tokens: list[int] = ids.tolist()
    border = tokens.index(DECODER)
    return tokens[:border], tokens[border + 1 :]
