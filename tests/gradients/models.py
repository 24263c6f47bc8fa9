"""Small `transformers` models that return their loss, with a batch of any size for each."""

import torch
import transformers

TEXT = {"vocab_size": 99, "hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4}


class WithLoss(torch.nn.Module):
    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, data, labels, mask=None):
        return self.model(data, labels=labels, **({} if mask is None else {"attention_mask": mask})).loss


def tokens(batch):
    ids = torch.randint(0, 99, (batch, 9))
    ids[0, 1] = 0
    return ids, ids.clone(), (torch.arange(9) < torch.randint(5, 10, (batch, 1))).long()


def images(batch):
    return torch.randn(batch, 3, 32, 32), torch.randint(0, 2, (batch,))


def bert():
    return transformers.BertForMaskedLM(transformers.BertConfig(intermediate_size=48, **TEXT))


def gpt2():
    return transformers.GPT2LMHeadModel(
        transformers.GPT2Config(bos_token_id=1, eos_token_id=1, use_cache=False, **TEXT)
    )


def llama():
    config = transformers.LlamaConfig(intermediate_size=48, num_key_value_heads=2, use_cache=False, **TEXT)
    return transformers.LlamaForCausalLM(config)


def vit():
    config = transformers.ViTConfig(intermediate_size=48, image_size=32, patch_size=8, **TEXT)
    return transformers.ViTForImageClassification(config)


def resnet():
    config = transformers.ResNetConfig(embedding_size=8, hidden_sizes=[16, 32], depths=[1, 1])
    return transformers.ResNetForImageClassification(config)


BATCHES = {bert: tokens, gpt2: tokens, llama: tokens, vit: images, resnet: images}
