"""The tokens of real sentences. Random tokens make a quantised model look far worse than it is."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from harness.errors import InputError
from harness.zoo.schema import Feed

WORDS = ("river", "engine", "quiet", "seven", "garden", "letter", "winter", "market")
_OUR_SENTENCES = Path(__file__).with_name("sentences.txt")


class Text:
    def __init__(self, feed: Feed, folder: Path) -> None:
        from tokenizers import Tokenizer

        from harness.zoo.sources import local_file
        from harness.zoo.sources.downloading import download_once

        source = feed.tokenizer
        assert source is not None
        path = local_file(source.path, folder) if source.path else download_once(source)
        try:
            self._tokenizer = Tokenizer.from_file(str(path))
        except Exception as error:  # It raises nothing narrower.
            raise InputError(f"{source.label}: not a tokenizer.json ({error})") from error
        self._tokenizer.no_padding()
        self._tokenizer.no_truncation()
        self._file = local_file(feed.text, folder) if feed.text else _OUR_SENTENCES
        try:
            self._sentences = list(filter(str.strip, self._file.read_text("utf-8-sig").splitlines()))
        except UnicodeDecodeError as error:
            raise InputError(f"{self._file}: not UTF-8 text; save it as UTF-8") from error

    def tokens(self, shape: tuple[int, ...], rng: np.random.Generator) -> NDArray[np.int64]:
        """Each row along the last axis is running text, between the tokenizer's own special tokens."""
        rows = np.zeros(shape, np.int64)
        for index in np.ndindex(shape[:-1]):
            rows[index] = self._row(shape[-1], rng)
        return rows

    def _row(self, length: int, rng: np.random.Generator) -> Any:
        words = self._passage(length, rng)
        words.truncate(max(length - self._tokenizer.num_special_tokens_to_add(False), 0))
        return self._tokenizer.post_process(words).ids[:length]

    def _passage(self, length: int, rng: np.random.Generator) -> Any:
        """At least `length` tokens, read on from a random sentence."""
        start = int(rng.integers(len(self._sentences) or 1))
        text = self._sentences[start:] + self._sentences[:start]
        count = 1 + length // 8
        while True:
            passage = " ".join(text[index % len(text)] for index in range(count if text else 0))
            words = self._tokenizer.encode(passage, add_special_tokens=False)
            if len(words) >= length:
                return words
            if count > length * len(text):
                raise InputError(f"{self._file}: too little text for {length} tokens")
            count *= 2
