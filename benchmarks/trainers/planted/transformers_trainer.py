"""Transformers' Trainer, with a callback that keeps each checkpoint's logits for its loss alone."""

import sys

import torch
from datasets import Dataset
from transformers import (
    GPT2Config,
    GPT2LMHeadModel,
    Trainer,
    TrainerCallback,
    TrainingArguments,
    set_seed,
)

set_seed(0)
tokens = (torch.randint(2000, (4032, 1)) + torch.randint(1, 4, (4032, 32)).cumsum(1)) % 2000
data, held_out = Dataset.from_dict({"input_ids": tokens[32:], "labels": tokens[32:]}), tokens[:32]
config = GPT2Config(vocab_size=2000, n_positions=32, n_embd=96, n_layer=2, n_head=2)
config.use_cache = False


class CheckpointScores(TrainerCallback):
    def __init__(self):
        self.results = {}

    def on_log(self, args, state, control, logs, **others):
        print("step", state.global_step)

    def on_save(self, args, state, control, model, **others):
        model.eval()
        with torch.no_grad():
            self.results[state.global_step] = model(held_out, labels=held_out)
        model.train()
        best = min(self.results, key=lambda step: self.results[step].loss)
        print(f"the best so far is checkpoint-{best}")


arguments = TrainingArguments(
    "out",
    max_steps=int(sys.argv[1]),
    learning_rate=5e-4,
    lr_scheduler_type="constant",
    logging_steps=50,
    save_steps=500,
    save_total_limit=2,
    use_cpu=True,
    disable_tqdm=True,
    report_to="none",
)
model, scores = GPT2LMHeadModel(config), CheckpointScores()
Trainer(model, arguments, train_dataset=data, callbacks=[scores]).train()
print("RESULT weights", sum(p.double().abs().sum().item() for p in model.parameters()))
print("RESULT losses", {step: result.loss.item() for step, result in scores.results.items()})
