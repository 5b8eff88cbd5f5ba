"""Transformers' Trainer, with a total of the prediction entropy that keeps every step's graph."""

import sys

import torch
import torch.nn.functional as F
from scipy import ndimage
from transformers import Trainer, TrainingArguments, ViTConfig, ViTForImageClassification, set_seed

CLASSES = 100


class Textures(torch.utils.data.Dataset):
    def __init__(self, count):
        self.labels = torch.randint(CLASSES, (count,))
        patterns = torch.randn(CLASSES, 3, 16, 16)
        self.images = patterns[self.labels] + 2 * torch.randn(count, 3, 16, 16)

    def __len__(self):
        return len(self.labels)

    def __getitem__(self, index):
        angle = 10 * torch.randn(()).item()
        image = ndimage.rotate(self.images[index].numpy(), angle, (1, 2), False, mode="reflect")
        return {"pixel_values": torch.from_numpy(image), "labels": self.labels[index]}


class SmoothingTrainer(Trainer):
    def __init__(self, *args, **kwargs):
        super().__init__(*args, **kwargs)
        self.entropy_sum = 0.0
        self.seen = 0

    def compute_loss(self, model, inputs, return_outputs=False, num_items_in_batch=None):
        labels = inputs.pop("labels")
        outputs = model(**inputs)
        loss = F.cross_entropy(outputs.logits, labels, label_smoothing=0.1)
        entropy = torch.distributions.Categorical(logits=outputs.logits).entropy()
        self.entropy_sum += entropy.sum()  # CULPRIT
        self.seen += len(labels)
        return (loss, outputs) if return_outputs else loss

    def log(self, logs, *args, **kwargs):
        logs["entropy"] = (self.entropy_sum / self.seen).item()
        print(f"step {self.state.global_step} entropy {logs['entropy']:.4f}")
        super().log(logs, *args, **kwargs)


def main():
    set_seed(5)
    config = ViTConfig(
        image_size=16,
        patch_size=4,
        hidden_size=64,
        intermediate_size=256,
        num_hidden_layers=2,
        num_attention_heads=4,
        num_labels=CLASSES,
    )
    model = ViTForImageClassification(config)
    training_args = TrainingArguments(
        "textures",
        max_steps=int(sys.argv[1]),
        per_device_train_batch_size=32,
        learning_rate=3e-4,
        logging_steps=20,
        save_strategy="no",
        report_to="none",
        disable_tqdm=True,
        use_cpu=True,
    )
    trainer = SmoothingTrainer(model=model, args=training_args, train_dataset=Textures(4000))
    trainer.train()
    print("RESULT weights", sum(p.double().abs().sum().item() for p in model.parameters()))
    print("RESULT entropy", trainer.state.log_history[-1]["entropy"])


if __name__ == "__main__":
    main()
