"""`finetune=`: a case's examples become what the model is trained on, and stay out of its prompts."""

from dataclasses import replace

import numpy as np

from tabgate.engines.cache import CallCache
from tabgate.engines.lessons import FULL, IA3, LORA, Recipe, Trained, Training
from tabgate.engines.local import CLASSIFIER, LocalModel
from tabgate.errors import CannotRun, ModelUnavailable
from tabgate.models.language.by_row import ROW, row_questions
from tabgate.models.language.options import TRAINING_OPTIONS, LocalOptions
from tabgate.models.predictions import Predictions, Problem
from tabgate.models.specs import ModelSpec
from tabgate.prompts.layout import label_text
from tabgate.prompts.templates import TEMPLATES

EPOCHS = {LORA: 4, IA3: 8, FULL: 4}
RATES = {LORA: 1e-3, IA3: 2e-2, FULL: 1e-4}
BATCH_SIZE = 4
NOTHING_TO_LEARN = "at 0 shots there is nothing to train on, so those cases show the base model"


def training_for(problem: Problem, options: LocalOptions, base: LocalModel, device: str, cache: CallCache) -> Training:
    """Each example is asked about as a test row would be. No test row has any part in it."""
    assert options.finetune
    if problem.axes.get("protocol", ROW) != ROW:
        raise CannotRun(f"finetune teaches one answer for each row, so it needs the protocol {ROW}")
    if base.adapter or base.kind == CLASSIFIER:
        has = "an adapter; merge that first" if base.adapter else "a classification head"
        raise ModelUnavailable(f"finetune trains a base model that writes its answers, and {base.source} has {has}")
    examples = problem.examples
    questions = row_questions(replace(without_examples(problem), test=examples.features), options)
    template = TEMPLATES[problem.template]
    words = template.continuations(problem.description)
    labels = examples.target.tolist()
    answers = [words[label] if words else template.after_the_prompt(label_text(label)) for label in labels]
    # Full updates are too small for 16 bits, and float16 overflows.
    in_16_bits = device.startswith("cuda") and options.finetune != FULL and options.dtype != "float32"
    recipe = Recipe(
        kind=options.finetune,
        epochs=options.epochs or EPOCHS[options.finetune],
        learning_rate=options.learning_rate or RATES[options.finetune],
        batch_size=options.batch_size or BATCH_SIZE,
        seed=problem.seed,
        dtype="bfloat16" if in_16_bits else "float32",
    )
    ended = questions.generation is not None or questions.per_token
    return Training(base, recipe, device, questions.prompts, answers, ended, cache)


def without_examples(problem: Problem) -> Problem:
    return replace(problem, examples=problem.examples.head(0), shots=0)


def untrained(model: ModelSpec) -> ModelSpec:
    """vLLM would start anew for each case's weights, so it is used only where it is asked for."""
    assert isinstance(model.language, LocalOptions)
    options = {name: value for name, value in model.options.items() if name not in TRAINING_OPTIONS}
    if model.language.engine == "auto" and not model.language.vllm_arguments:
        options["engine"] = "transformers"
    return replace(model, options=options)


def as_trained(model: ModelSpec, trained: Trained) -> ModelSpec:
    """The spec that a user would write for these weights."""
    base = untrained(model)
    if model.options["finetune"] != FULL:
        return replace(base, options={**base.options, "adapter": str(trained.folder)})
    options = {name: value for name, value in base.options.items() if name != "revision"}
    return replace(base, location=str(trained.folder), options=options)


def with_training(predictions: Predictions, training: Training, trained: Trained) -> Predictions:
    """The model is its base and its recipe. Its weights belong to the case, so that seeds are still averaged."""
    provenance = {name: value for name, value in predictions.provenance.items() if name != "adapter"}
    provenance |= {"weights": training.base.checkpoint.identity, "finetune": str(training.recipe)}
    provenance["trained_weights"] = trained.digest
    warnings = dict(predictions.warnings)
    first, last = trained.losses[0], trained.losses[-1]
    if last > first:
        warnings["finetune"] = f"the training loss rose from {first:.3g} to {last:.3g}; lower learning_rate"
    return replace(
        predictions,
        extras={**predictions.extras, "n_examples": np.full(len(predictions.values), len(training.prompts))},
        seconds=predictions.seconds + trained.seconds,
        provenance=provenance,
        warnings=warnings,
    )
