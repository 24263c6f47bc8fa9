"""Programs that each target with a writer of its own must run, and checks of such a target's folder."""

import ast

import torch

import popgen


def files(folder):
    return [path for path in sorted(folder.iterdir()) if path.suffix in (".py", ".yaml")]


def line_count(folder):
    return sum(len(path.read_text(encoding="utf-8").splitlines()) for path in files(folder))


def popgen_imports(folder):
    """The modules, once it is sure that no private name is read."""
    nodes = [node for path in folder.glob("*.py") for node in ast.walk(ast.parse(path.read_bytes()))]
    private = [node for node in nodes if isinstance(node, ast.Attribute) and node.attr[0] == "_" != node.attr[1]]
    assert {ast.unparse(node.value) for node in private} <= {"self", "aten"}  # PyTorch names some operators so.
    modules = {node.module for node in nodes if isinstance(node, ast.ImportFrom) and not node.level}
    modules |= {alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names}
    return {module for module in modules if module.startswith("popgen")}


def bert():
    from transformers import BertConfig, BertModel

    sizes = {"hidden_size": 16, "num_attention_heads": 2, "intermediate_size": 24, "initializer_range": 0.3}
    model = BertModel(BertConfig(vocab_size=50, num_hidden_layers=1, **sizes)).eval()
    mask = (torch.arange(6) < torch.tensor([[6], [4]])).long()
    return model, (torch.randint(50, (2, 6)), mask), {"dynamic_shapes": ({0: "batch", 1: "sequence"},) * 2}


def resnet():
    from transformers import ResNetConfig, ResNetModel

    model = ResNetModel(ResNetConfig(embedding_size=8, hidden_sizes=[8, 16], depths=[1, 1])).eval()
    return model, (torch.randn(2, 3, 24, 20),), {"dynamic_shapes": ({0: "batch"},)}


class Classifier(torch.nn.Sequential):
    def forward(self, images, labels):
        return torch.nn.functional.cross_entropy(super().forward(images), labels)


def gradient():
    nn = torch.nn
    model = Classifier(nn.Conv2d(1, 3, 3), nn.GELU(), nn.MaxPool2d(2), nn.Flatten(), nn.LayerNorm(12), nn.Linear(12, 4))
    return (
        model,
        (torch.randn(3, 1, 6, 6), torch.tensor([0, 3, 1])),
        {"grad": [name for name, _ in model.named_parameters()]},
    )


MODELS = {"bert": bert, "resnet": resnet, "gradient": gradient}


def branch(x):
    if x.sum() > 0:
        return x.sin(), x.argmax(0)
    return x * 2, x.argmin(0)


def counted_loop(x):
    state, rows = x[0], []
    for i in range(x.shape[0]):
        state = (state + x[i]).tanh()
        rows.append(state)
    return state, torch.stack(rows)


def open_loop(x):
    while x.abs().max() < 100:
        x = x * 3
    return x


def branch_on_a_size(x):
    return x.reshape(2, -1).sum(0).mean() if x.shape[0] % 2 == 0 else x.sum()


def window_at_an_index(x):
    return x.narrow(0, x[1:, 0].argmax(), 2), x.narrow(1, x[0, 1:].argmax(), 2)


FLOWS = {one.__name__: one for one in (branch, counted_loop, open_loop, branch_on_a_size, window_at_an_index)}


def check_flow(name, target):
    x = torch.rand(4, 3, generator=torch.Generator().manual_seed(0))
    result = popgen.export(FLOWS[name], (x,), dynamic_shapes=({0: "n"},), target=target)
    for other in (x, -x[:3]):
        torch.testing.assert_close(result(other), FLOWS[name](other))
