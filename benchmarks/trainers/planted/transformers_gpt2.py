"""Transformers' Trainer, with forward hooks that list every output when only the last is read."""

import sys
from functools import partial

import torch
import transformers


class ActivationMonitor(transformers.TrainerCallback):
    def __init__(self):
        self.activations = {}
        self.handles = []
        self.peak = 0.0

    def capture(self, name, module, inputs, output):
        self.activations.setdefault(name, []).append(output.detach().cpu())

    def on_train_begin(self, args, state, control, model=None, **kwargs):
        for name, module in model.named_modules():
            if name.endswith(("h.0.mlp", "h.5.mlp")):
                self.handles.append(module.register_forward_hook(partial(self.capture, name)))

    def on_log(self, args, state, control, **kwargs):
        sizes = [outputs[-1].square().mean().sqrt().item() for outputs in self.activations.values()]
        self.peak = max(self.peak, *sizes)
        print(f"step {state.global_step} rms", *(f"{size:.4f}" for size in sizes))

    def on_train_end(self, args, state, control, **kwargs):
        for handle in self.handles:
            handle.remove()


transformers.set_seed(4)
starts, strides = torch.randint(2000, (2, 2000, 1))
sequences = (starts + strides % 7 * torch.arange(32)) % 2000
config = transformers.GPT2Config(
    vocab_size=2000, n_positions=32, n_embd=96, n_layer=6, n_head=4, bos_token_id=0, eos_token_id=0
)
model = transformers.GPT2LMHeadModel(config)
monitor = ActivationMonitor()
settings = transformers.TrainingArguments(
    "counter",
    max_steps=int(sys.argv[1]),
    per_device_train_batch_size=4,
    learning_rate=5e-4,
    logging_steps=25,
    save_strategy="no",
    report_to="none",
    disable_tqdm=True,
    use_cpu=True,
)
examples = [{"input_ids": sequence, "labels": sequence} for sequence in sequences]
transformers.Trainer(model, settings, train_dataset=examples, callbacks=[monitor]).train()
print("RESULT weights", sum(p.double().abs().sum().item() for p in model.parameters()))
print("RESULT peak", monitor.peak)
