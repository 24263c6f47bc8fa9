"""Every base architecture of `transformers`, shrunk by rule, with a task that is chosen by its signature."""

import copy
import inspect
from functools import partial

import torch
import transformers
from transformers.models.auto.modeling_auto import MODEL_MAPPING_NAMES

from tests.models import catalogue, tasks
from tests.models.catalogue import BOXES, IMAGE, SOUND, SQUARE, TEXT, UNMASKED, VIDEO
from tests.models.configs import small_config
from tests.models.libraries.base_settings import variants
from tests.models.tasks import TARGET, WAVE, Unbuildable, image, padding, taking

MOST_WEIGHTS = 10_000_000
NAMES = {name for names in MODEL_MAPPING_NAMES.values() for name in ([names] if isinstance(names, str) else names)}
FAMILIES = {"base models": sorted(NAMES - catalogue.ARCHITECTURES.keys())}
SLICE = ["GPTNeoXModel", "ViTMSNModel"]
BACKBONES = (catalogue.LAST_STAGE, catalogue.PYRAMID, catalogue.ALL_STAGES)


def on_a_grid(model, patches):
    """The patches of one image of any size."""
    return model(patches.flatten(0, 1), grid_thw=torch.tensor([[1, *patches.shape[:2]]]))


def _relatives(name):
    """The catalogue's tasks and settings for the same architecture with a head."""
    stem = name.removesuffix("Model")
    return [entry for other, entry in catalogue.ARCHITECTURES.items() if other.startswith(f"{stem}For")]


def _configs(name, kind):
    """Makers of configurations. Each may fail."""
    for _, changes in _relatives(name):
        yield partial(small_config, kind, copy.deepcopy(changes))
    if "backbone_config" in kind.sub_configs:  # The default backbone often comes from timm.
        yield from (partial(small_config, kind, copy.deepcopy(changes)) for changes in BACKBONES)
    for settings in variants(kind):
        yield partial(kind, **copy.deepcopy(settings))


def _pictures(takes, config):
    config = getattr(config, "vision_config", None) or config
    if "grid_thw" in takes:
        size = 3 * getattr(config, "temporal_patch_size", 1) * config.patch_size**2
        return [taking(on_a_grid, patches=(torch.randn, "rows", "columns", size))]
    side, frames = getattr(config, "image_size", None), getattr(config, "num_frames", None)
    found = [IMAGE, SQUARE, *([image(side, side)] if type(side) is int and 32 < side <= 256 else [])]
    found += [taking(pixel_values=(torch.randn, "batch", frames, 3, 32, 32)) if frames else VIDEO]
    return found if "pixel_values" in takes else []


def _sounds(takes, config):
    found = [WAVE, SOUND] if "input_values" in takes else []
    if "input_features" in takes:
        bins = getattr(config, "num_mel_bins", 80)
        masks = [taking(**{key: (padding, "batch", "frames")}) for key in ("attention_mask", "input_features_mask")]
        for axes in (("frames", bins), (bins, "frames")):
            frames = taking(input_features=(torch.randn, "batch", *axes))
            found += [*(frames | mask for mask in masks if mask.inputs.keys() <= takes.keys()), frames]
        if positions := getattr(config, "max_source_positions", None):
            found.append(taking(input_features=(torch.randn, "batch", bins, 2 * positions)))
    return found


def _tasks(name, model):
    """The ways to call the model that are worth a try, with the most inputs and dynamic axes first."""
    takes = inspect.signature(model.forward).parameters
    found = _pictures(takes, model.config) + _sounds(takes, model.config)
    if "input_ids" in takes:
        found = [TEXT | task for task in found + [BOXES] * ("bbox" in takes)] + found + [TEXT, UNMASKED]
    if "decoder_input_ids" in takes:
        found = [task | TARGET for task in found] + found
    return found + [task for task, _ in _relatives(name)]


def _built(model, task):
    first = {name: tried[0] for name, tried in (tasks.SIZES | task.sizes).items()}
    with torch.no_grad():  # Most tasks fail, and this finds out sooner.
        task.call(model.eval(), **dict(zip(task.inputs, tasks.drawn(task.inputs, first), strict=True)))
    built = tasks.build(lambda: model, task)
    with torch.no_grad():
        outputs = [output for inputs in built.runs for output in copy.deepcopy(built.model)(*inputs)]
        again = copy.deepcopy(built.model)(*built.runs[0])
    if not outputs or any(output.isnan().any() for output in outputs):
        raise Unbuildable("it gives no tensors, or NaN")
    if not all(map(torch.equal, outputs, again)):
        raise Unbuildable("it draws random numbers, so two runs cannot be compared")
    return built


def _small(kind, config):
    config.use_cache = False
    with torch.device("meta"):
        if sum(weight.numel() for weight in kind(config).parameters()) > MOST_WEIGHTS:
            raise Unbuildable("it stays large")
    torch.manual_seed(0)
    return kind(config)


def build(name):
    """The first small configuration and task that eager PyTorch can run."""
    problems = []

    def attempt(step):
        try:
            return step()
        except Exception as error:
            problems.append(repr(error))

    def search(kind):
        for make in _configs(name, kind.config_class):
            if (model := attempt(lambda make=make: _small(kind, make()))) is not None:
                if not (ways := _tasks(name, model)):
                    raise Unbuildable("no task has its inputs")
                for task in ways:
                    if built := attempt(partial(_built, model, task)):
                        return built

    if built := attempt(lambda: search(getattr(transformers, name))):
        return built
    raise Unbuildable(problems[0])
