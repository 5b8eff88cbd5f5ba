"""Transformers' Trainer, with a training accuracy for which every batch's logits are gathered."""

import sys

import numpy as np
import torch
from transformers import (
    BertConfig,
    BertForTokenClassification,
    Trainer,
    TrainingArguments,
    set_seed,
)

VOCABULARY, TAGS, LENGTH = 1000, 13, 32


class TaggedSentences(torch.utils.data.Dataset):
    def __init__(self, count):
        self.tokens = torch.randint(1, VOCABULARY, (count, LENGTH))
        tags = torch.randint(TAGS, (VOCABULARY,))[self.tokens]
        self.tags = torch.where(torch.rand(count, LENGTH) < 0.1, 0, tags)

    def __len__(self):
        return len(self.tokens)

    def __getitem__(self, index):
        return {"input_ids": self.tokens[index], "labels": self.tags[index]}


class TrainerWithAccuracy(Trainer):
    def __init__(self, *args, **kwargs):
        super().__init__(*args, **kwargs)
        self.train_logits, self.train_labels = [], []

    def compute_loss(self, model, inputs, return_outputs=False, **kwargs):
        outputs = model(**inputs)
        if model.training:
            self.train_logits.append(outputs.logits.detach().cpu().numpy())
            self.train_labels.append(inputs["labels"].cpu().numpy())
        return (outputs.loss, outputs) if return_outputs else outputs.loss

    def log(self, logs, *args, **kwargs):
        if "loss" in logs:
            pairs = zip(self.train_logits, self.train_labels, strict=True)
            logs["accuracy"] = float(np.mean([(x.argmax(-1) == y).mean() for x, y in pairs]))
        print("step", self.state.global_step)
        super().log(logs, *args, **kwargs)


def main():
    set_seed(11)
    config = BertConfig(
        vocab_size=VOCABULARY,
        hidden_size=96,
        num_hidden_layers=6,
        num_attention_heads=2,
        intermediate_size=256,
        max_position_embeddings=LENGTH,
        num_labels=TAGS,
    )
    trainer = TrainerWithAccuracy(
        model=BertForTokenClassification(config),
        args=TrainingArguments(
            output_dir="tagger",
            max_steps=int(sys.argv[1]),
            per_device_train_batch_size=8,
            learning_rate=2e-4,
            logging_steps=100,
            save_strategy="no",
            use_cpu=True,
            disable_tqdm=True,
            report_to="none",
        ),
        train_dataset=TaggedSentences(8000),
    )
    trainer.train()
    curve = [entry["accuracy"] for entry in trainer.state.log_history if "accuracy" in entry]
    print("RESULT weights", sum(p.double().abs().sum().item() for p in trainer.model.parameters()))
    print("RESULT accuracy", round(curve[0], 6), round(curve[-1], 6))


if __name__ == "__main__":
    main()
