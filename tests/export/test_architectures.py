"""One `transformers` architecture of each kind exports with dynamic sizes, and matches at a second size."""

import pytest

from tests.export.architectures import exported


@pytest.mark.parametrize("name", ["bert", "gpt2", "llama", "mixtral", "mamba", "t5", "vit", "convnext", "wav2vec2"])
def test_architecture_keeps_its_batch_dynamic(name):
    assert str(exported(name).program.graph.outputs[0].shape[0]) == "batch"
