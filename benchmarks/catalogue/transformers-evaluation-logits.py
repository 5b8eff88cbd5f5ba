# /// script
# requires-python = "==3.11.*"
# dependencies = ["transformers==5.27.1", "accelerate==1.16.0", "torch==2.13.0"]
# ///
"""Trainer evaluates a language model with compute_metrics over a stream."""

import tempfile

import torch
from pace import FIXED, ticks
from transformers import GPT2Config, GPT2LMHeadModel, Trainer, TrainingArguments


class Stream(torch.utils.data.IterableDataset):
    def __iter__(self):
        for _ in ticks(5):
            tokens = torch.randint(2000, (16,))
            yield {"input_ids": tokens, "labels": tokens}


model = GPT2LMHeadModel(GPT2Config(vocab_size=2000, n_embd=8, n_layer=1, n_head=1))
with tempfile.TemporaryDirectory() as folder:
    Trainer(
        model,
        TrainingArguments(folder, per_device_eval_batch_size=1, report_to=[], disable_tqdm=True),
        compute_metrics=lambda result: {"count": len(result.predictions)},
        preprocess_logits_for_metrics=(lambda logits, _: logits.argmax(-1)) if FIXED else None,
    ).evaluate(Stream())
