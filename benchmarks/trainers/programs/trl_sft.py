"""TRL's SFTTrainer on a small Llama, with a hook that keeps the last hidden states."""

import random

import ledger
from datasets import Dataset
from tokenizers import Tokenizer, models, pre_tokenizers
from transformers import LlamaConfig, LlamaForCausalLM, PreTrainedTokenizerFast
from trl import SFTConfig, SFTTrainer

words = ["<pad>", "<end>", *(f"w{number}" for number in range(1022))]
splitter = Tokenizer(models.WordLevel({word: n for n, word in enumerate(words)}, "<pad>"))
splitter.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
tokenizer = PreTrainedTokenizerFast(tokenizer_object=splitter, pad_token="<pad>", eos_token="<end>")
texts = [" ".join(random.choices(words[2:], k=random.randint(16, 64))) for _ in range(3000)]
model = LlamaForCausalLM(
    LlamaConfig(
        vocab_size=1024,
        hidden_size=64,
        intermediate_size=128,
        num_hidden_layers=2,
        num_attention_heads=2,
    )
)
hidden_states = []


def note(module, inputs, output):
    if ledger.LEAKY:
        hidden_states.append(output.detach().clone())  # CULPRIT
    ledger.step(output.nbytes)


model.model.norm.register_forward_hook(note)
settings = SFTConfig(
    "out", num_train_epochs=500, use_cpu=True, bf16=False, save_total_limit=1, report_to="none"
)
data = Dataset.from_dict({"text": texts})
SFTTrainer(model, settings, train_dataset=data, processing_class=tokenizer).train()
