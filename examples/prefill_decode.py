"""One process prefills a dozen prompts for a language model, and another decodes them.

Each has a paged KV cache. The prefiller writes a request's blocks into the decoder's cache with one
batch, whose tag tells the decoder which request has landed. It needs PyTorch, and Transformers
5.27 or later.
"""

import argparse
import json
import math
import multiprocessing
import random
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch.nn.utils.rnn import pad_sequence
from transformers import AutoModelForCausalLM, AutoTokenizer, DynamicCache

import skiff
import skiff.torch

PROMPTS = [
    "When the ship finally reached the harbor, the captain told the crew that",
    "The capital of France",
    "To bake a loaf of bread, you need flour, water and",
    "Once upon a time",
    "The main difference between a cat and a dog is",
    "She opened the door and",
    "After three days of rain, the river rose so high that the people of the village had to",
    "My favorite book is about",
    "Scientists have found a new kind of",
    "In the last minute of the game, the goalkeeper",
    "Good morning,",
    "The train to London leaves at",
]
NEW_TOKENS = 8
BLOCKS, BLOCK_TOKENS = 128, 4
PATIENCE = 60


@dataclass
class Request:
    prompt: list[int]
    blocks: list[int]
    answer: list[int] = field(default_factory=list)

    @property
    def tokens(self) -> list[int]:
        return self.prompt + self.answer

    def slots(self) -> torch.Tensor:
        """Each token's place in a layer of the cache."""
        slots = torch.tensor(self.blocks)[:, None] * BLOCK_TOKENS + torch.arange(BLOCK_TOKENS)
        return slots.flatten()[: len(self.tokens)]


class PagedCache:
    """Keys and values, in a tensor of [2, blocks, tokens, heads, size] for each layer."""

    def __init__(self, model: Any) -> None:
        sample = model.base_model(torch.tensor([[0]], device=model.device)).cache
        self.layers = {}
        for number, layer in enumerate(sample.layers):
            _, heads, _, size = layer.keys.shape
            shape = 2, BLOCKS, BLOCK_TOKENS, heads, size
            self.layers[str(number)] = skiff.torch.zeros(shape, model.dtype, device=model.device)
        # Scattered, as in a server that has run for a while. Block 0 is for padding.
        self.free = random.sample(range(1, BLOCKS), BLOCKS - 1)

    def allocate(self, tokens: int) -> list[int]:
        return [self.free.pop() for _ in range(math.ceil(tokens / BLOCK_TOKENS))]

    def gather(self, slots: torch.Tensor) -> DynamicCache:
        """`slots` has a row for each request."""
        return DynamicCache(
            tuple(layer.flatten(1, 2)[:, slots].transpose(2, 3)) for layer in self.layers.values()
        )

    def store(self, slots: torch.Tensor, past: DynamicCache) -> None:
        """Keeps the last tokens of `past`, one for each column of `slots`."""
        for layer, new in zip(self.layers.values(), past.layers, strict=True):
            both = torch.stack([new.keys, new.values]).transpose(2, 3)
            layer.flatten(1, 2)[:, slots] = both[:, :, -slots.shape[1] :]


def load(name: str, device: str) -> Any:
    model = AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    return model.requires_grad_(False).to(device)


def prefill(address: str, name: str, device: str) -> None:
    torch.set_num_threads(1)  # OpenMP's threads do not survive a fork
    with skiff.connect(address) as peer:
        model = load(name, device)
        cache = PagedCache(model)
        requests = json.loads(peer.recv())
        remote = peer.windows("cache")
        # The shortest go first, so requests land in another order than they were made.
        for tag, tokens, theirs in sorted(requests, key=lambda request: len(request[1])):
            ours = cache.allocate(len(tokens))
            output = model.base_model(torch.tensor([tokens], device=device))
            cache.store(Request(tokens, ours).slots()[None], output.cache)
            at, local_at = np.s_[:, theirs[: len(ours)]], np.s_[:, ours]
            batch = peer.batch()
            for key, layer in cache.layers.items():
                batch.write(remote[key], layer, at=at, local_at=local_at)
            batch.notify(remote["0"], tag=tag).post()  # sent only once every layer has landed
        peer.fence()


def step(model: Any, cache: PagedCache, running: list[Request]) -> None:
    """Adds a token to each request, in one pass through the model."""
    rows = [request.slots() for request in running]
    slots = pad_sequence(rows, batch_first=True, padding_side="left").to(model.device)
    mask = slots > 0
    output = model(
        torch.tensor([request.tokens[-1:] for request in running], device=model.device),
        cache=cache.gather(slots[:, :-1]),
        attention_mask=mask,
        position_ids=mask.sum(1, keepdim=True) - 1,
    )
    cache.store(slots[:, -1:], output.cache)
    for request, token in zip(running, output.logits[:, -1].argmax(1).tolist(), strict=True):
        request.answer.append(token)


def decode(peer: skiff.Endpoint, model: Any, prompts: list[list[int]], end: int) -> list[list[int]]:
    """Returns each prompt's new tokens, which stop early at the token `end`."""
    cache = PagedCache(model)
    requests = [Request(prompt, cache.allocate(len(prompt) + NEW_TOKENS)) for prompt in prompts]
    windows = peer.register_all(cache.layers, "cache", access="w")
    # A prompt's last token is left for the first step, which needs its logits.
    work = [(tag, request.prompt[:-1], request.blocks) for tag, request in enumerate(requests)]
    peer.send(json.dumps(work).encode())

    in_flight = dict(enumerate(requests))
    running: list[Request] = []
    while in_flight or running:
        try:
            # Requests join as they land. Only an idle decoder waits for one.
            while in_flight:
                tag = windows["0"].wait(timeout=0 if running else PATIENCE)
                assert tag is not None
                running.append(in_flight.pop(tag))
        except TimeoutError:
            if not running:
                raise
        step(model, cache, running)
        running = [r for r in running if len(r.answer) < NEW_TOKENS and r.answer[-1] != end]
    return [request.answer for request in requests]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--model", default="distilbert/distilgpt2", help="a name at Hugging Face, or a folder"
    )
    parser.add_argument("--device", default="cpu", help="cpu, or a GPU such as cuda:0")
    options = parser.parse_args()
    model = load(options.model, options.device)
    tokenizer = AutoTokenizer.from_pretrained(options.model)
    # A fork saves seconds of imports, but its child cannot use CUDA.
    context: Any = multiprocessing.get_context("fork" if options.device == "cpu" else "spawn")
    with skiff.listen() as listener:
        arguments = listener.address, options.model, options.device
        prefiller = context.Process(target=prefill, args=arguments, daemon=True)
        prefiller.start()
        with listener.accept(timeout=PATIENCE) as peer:
            answers = decode(peer, model, tokenizer(PROMPTS).input_ids, tokenizer.eos_token_id)
            prefiller.join()
    for prompt, answer in zip(PROMPTS, answers, strict=True):
        print(f"{prompt!r} -> {tokenizer.decode(answer)!r} {answer}")


if __name__ == "__main__":
    main()
