"""The option `finetune=`: trains the model on a case's examples, and leaves them out of its prompts."""

from dataclasses import replace

import numpy as np

from tabgate.engines.cache.call_cache import CallCache
from tabgate.engines.finetune.hyperparameters import FULL, IA3, LORA, Hyperparameters
from tabgate.engines.finetune.weights_cache import FineTuningJob, TrainedWeights
from tabgate.engines.local.model import CLASSIFIER, LocalModel
from tabgate.errors import CannotRun, ModelUnavailable
from tabgate.models.language.row_protocol import ROW, row_questions
from tabgate.models.language_options import TRAINING_OPTIONS, LocalOptions
from tabgate.models.predictions import Predictions, Problem
from tabgate.models.specs import ModelSpec
from tabgate.prompts.default_prompt import label_text
from tabgate.prompts.templates import TEMPLATES

EPOCHS = {LORA: 4, IA3: 8, FULL: 4}
RATES = {LORA: 1e-3, IA3: 2e-2, FULL: 1e-4}
BATCH_SIZE = 4
ZERO_SHOT_NOTE = "at 0 shots there is nothing to train on, so those cases show the base model"


def finetuning_job(
    problem: Problem, options: LocalOptions, base: LocalModel, device: str, cache: CallCache
) -> FineTuningJob:
    """Build the job. Each example gets the prompt that a test row would get, and no test row is used."""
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
    answers = [words[label] if words else template.as_continuation(label_text(label)) for label in labels]
    # Full updates are too small for 16 bits, and float16 overflows.
    in_16_bits = device.startswith("cuda") and options.finetune != FULL and options.dtype != "float32"
    recipe = Hyperparameters(
        kind=options.finetune,
        epochs=options.epochs or EPOCHS[options.finetune],
        learning_rate=options.learning_rate or RATES[options.finetune],
        batch_size=options.batch_size or BATCH_SIZE,
        seed=problem.seed,
        dtype="bfloat16" if in_16_bits else "float32",
    )
    ended = questions.generation is not None or questions.per_token
    return FineTuningJob(base, recipe, device, questions.prompts, answers, ended, cache)


def without_examples(problem: Problem) -> Problem:
    return replace(problem, examples=problem.examples.head(0), shots=0)


def base_model_spec(model: ModelSpec) -> ModelSpec:
    """Return the spec without its training options. vLLM is used only if asked for, as it would restart each case."""
    assert isinstance(model.language, LocalOptions)
    options = {name: value for name, value in model.options.items() if name not in TRAINING_OPTIONS}
    if model.language.engine == "auto" and not model.language.vllm_arguments:
        options["engine"] = "transformers"
    return replace(model, options=options)


def trained_model_spec(model: ModelSpec, trained: TrainedWeights) -> ModelSpec:
    """Return the spec that loads these trained weights."""
    base = base_model_spec(model)
    if model.options["finetune"] != FULL:
        return replace(base, options={**base.options, "adapter": str(trained.folder)})
    options = {name: value for name, value in base.options.items() if name != "revision"}
    return replace(base, location=str(trained.folder), options=options)


def with_training_details(predictions: Predictions, training: FineTuningJob, trained: TrainedWeights) -> Predictions:
    """Add the training's provenance and time. The model stays its base and recipe, so seeds are still averaged."""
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
