"""Transformers' Trainer on a small BERT, with a callback that keeps a gradient of each step."""

import ledger
import torch
from datasets import Dataset
from transformers import (
    BertConfig,
    BertForSequenceClassification,
    Trainer,
    TrainerCallback,
    TrainingArguments,
)

rows = {"input_ids": torch.randint(2000, (4000, 48)), "labels": torch.randint(2, (4000,))}
data = Dataset.from_dict(rows).train_test_split(200)
config = BertConfig(
    vocab_size=2000,
    hidden_size=128,
    num_hidden_layers=2,
    num_attention_heads=2,
    intermediate_size=256,
)


class Gradients(TrainerCallback):
    def __init__(self):
        self.history = []

    def on_pre_optimizer_step(self, args, state, control, model, **others):
        gradient = model.bert.pooler.dense.weight.grad
        if ledger.LEAKY:
            self.history.append(gradient.clone())  # CULPRIT
        ledger.step(gradient.nbytes)


arguments = TrainingArguments(
    "out",
    num_train_epochs=500,
    logging_steps=20,
    eval_strategy="steps",
    eval_steps=200,
    save_steps=400,
    save_total_limit=1,
    report_to="none",
)
Trainer(
    BertForSequenceClassification(config),
    arguments,
    train_dataset=data["train"],
    eval_dataset=data["test"],
    callbacks=[Gradients()],
).train()
