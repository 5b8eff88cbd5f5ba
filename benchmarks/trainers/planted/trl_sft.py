"""TRL's SFTTrainer, with a moving average of the loss that chains every step's graph."""

import random
import sys

from datasets import Dataset
from tokenizers import Tokenizer, models, pre_tokenizers
from transformers import LlamaConfig, LlamaForCausalLM, PreTrainedTokenizerFast, set_seed
from trl import SFTConfig, SFTTrainer


class SmoothedTrainer(SFTTrainer):
    smoothed = None

    def compute_loss(self, model, inputs, return_outputs=False, num_items_in_batch=None):
        loss, outputs = super().compute_loss(model, inputs, True, num_items_in_batch)
        if self.smoothed is None:
            self.smoothed = loss
        self.smoothed = 0.98 * self.smoothed + 0.02 * loss
        return (loss, outputs) if return_outputs else loss

    def log(self, logs, start_time=None):
        print(f"step {self.state.global_step} smoothed loss {self.smoothed.item():.4f}")
        super().log(logs, start_time)


def sentence():
    first = random.randrange(2, 200)
    return " ".join(words[first : first + random.randint(16, 32)])


set_seed(0)
words = ["<pad>", "<end>", *(f"w{number}" for number in range(254))]
splitter = Tokenizer(models.WordLevel({word: n for n, word in enumerate(words)}, "<pad>"))
splitter.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
tokenizer = PreTrainedTokenizerFast(tokenizer_object=splitter, pad_token="<pad>", eos_token="<end>")
config = LlamaConfig(
    vocab_size=256,
    hidden_size=128,
    intermediate_size=256,
    num_hidden_layers=2,
    num_attention_heads=2,
)
settings = SFTConfig(
    "out",
    max_steps=int(sys.argv[1]),
    learning_rate=1e-4,
    lr_scheduler_type="constant",
    logging_steps=20,
    save_strategy="no",
    gradient_checkpointing=False,
    use_cpu=True,
    bf16=False,
    disable_tqdm=True,
    report_to="none",
)
model = LlamaForCausalLM(config)
data = Dataset.from_dict({"text": [sentence() for _ in range(2000)]})
trainer = SmoothedTrainer(model, settings, train_dataset=data, processing_class=tokenizer)
trainer.train()
print("RESULT weights", sum(p.double().abs().sum().item() for p in model.parameters()))
print("RESULT smoothed loss", trainer.smoothed.item())
