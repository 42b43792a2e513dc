"""Phrases as embeddings. Each goes through the text encoder once."""

import threading
from collections.abc import Sequence
from itertools import groupby
from typing import Any

import numpy as np
import torch

from detviz.errors import InputError
from detviz.pipeline.phrases import MOST_PHRASES

_BATCH = 256


class TextEncoder:
    def __init__(self, towers: Any, tokenizer: Any, device: torch.device) -> None:
        self._towers, self._tokenizer, self._device = towers, tokenizer, device
        self._known: dict[str, np.ndarray] = {}
        self._lock = threading.Lock()

    def embed(self, phrases: Sequence[str]) -> np.ndarray:
        """K×D, of unit length."""
        with self._lock:
            if len(self._known) > 2 * MOST_PHRASES:
                self._known.clear()
            new = {phrase: self._tokens(phrase) for phrase in phrases if phrase not in self._known}
            # A token sees only those before it, so padding would change nothing but the time.
            for _, group in groupby(sorted(new, key=lambda phrase: len(new[phrase])), lambda phrase: len(new[phrase])):
                alike = list(group)
                for start in range(0, len(alike), _BATCH):
                    batch = alike[start : start + _BATCH]
                    self._known.update(zip(batch, self._encode([new[phrase] for phrase in batch]), strict=True))
            return np.stack([self._known[phrase] for phrase in phrases])

    def _tokens(self, phrase: str) -> list[int]:
        most = self._towers.config.text_config.max_position_embeddings
        shown = phrase if len(phrase) <= 60 else f"{phrase[:59]}…"
        try:
            tokens = self._tokenizer(phrase[: 100 * most], verbose=False)["input_ids"]
        except (TypeError, ValueError) as error:  # as for the stray bytes of a command line in another encoding
            raise InputError(f"the phrase {shown!r} is not valid text") from error
        if len(tokens) > most:
            raise InputError(
                f"the phrase {shown!r} is too long: the model reads {most - 2} tokens, which is about as many words. "
                "Put commas between phrases"
            )
        return list(tokens)

    @torch.inference_mode()
    def _encode(self, tokens: list[list[int]]) -> np.ndarray:
        pooled = self._towers.text_model(input_ids=torch.tensor(tokens, device=self._device)).pooler_output
        embeddings = self._towers.text_projection(pooled)
        return np.asarray((embeddings / embeddings.norm(dim=-1, keepdim=True)).cpu())
