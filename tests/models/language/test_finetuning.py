"""`finetune=`, on tiny models. tests/test_release_story.py has real weights."""

import os
import signal
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import peft
import pytest
import torch
from transformers import AutoModelForCausalLM, AutoModelForSeq2SeqLM

import tabgate
from support import make_case
from support.checkpoints import ARCHITECTURES, DEVICES, plain_logprob, save_checkpoint, save_t5
from tabgate.cli import main
from tabgate.engines.finetune import training
from tabgate.engines.finetune.hyperparameters import TrainingExample
from tabgate.engines.finetune.weights_cache import FOLDER
from tabgate.engines.local.model import LocalModel
from tabgate.errors import CannotRun, ModelError, UsageError
from tabgate.models.specs import resolve_model
from tabgate.prompts.serializers import SERIALIZERS
from tabgate.running.axes import expand_grid

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:peft")
COLOURS = {"dataset": "colours", "template": "short", "shots": 16}


@pytest.fixture(autouse=True)
def colours(tmp_path):
    """A table and a template of the user's. The colour gives the label away."""
    frame = pd.DataFrame({"id": range(100, 190), "colour": list("xo" * 45), "label": [0, 1] * 45})
    frame.to_csv(tmp_path / "colours.csv", index=False)
    tabgate.register_dataset("colours", file=tmp_path / "colours.csv", keep=["id", "colour"], held_out=True)
    tabgate.register_template("short", "Row {{ cells.id }}:{{ cells.colour }}", labels=["no", "yes"], chat=False)


@pytest.fixture
def trainings(monkeypatch):
    """The lessons of each fine-tuning that is really done."""
    done = []
    monkeypatch.setattr(training, "train", lambda *given, real=training.train: done.append(given[1]) or real(*given))
    return done


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("kind", ["lora", "ia3", "full"])
@pytest.mark.parametrize(
    "architecture", ["llama", *(pytest.param(name, marks=pytest.mark.slow) for name in ("gpt_neox", "t5"))]
)
def test_each_kind_learns_and_leaves_the_base_as_it_was(evaluator, tmp_path, architecture, kind, device):
    folder = save_t5(tmp_path / "t5") if architecture == "t5" else save_checkpoint(tmp_path / "lm", architecture)
    base = f"hf:{folder},device={device}"
    tabgate.register_template("short", "{{ cells.colour }}", labels=["n", "y"], chat=True)
    before = evaluator.evaluate(make_case(base, **COLOURS | {"shots": 0}))
    rate = {"lora": 0.01, "ia3": 0.1, "full": 0.003}[kind]
    tuned = evaluator.evaluate(make_case(f"{base},finetune={kind},epochs=12,learning_rate={rate}", **COLOURS))
    assert (tuned.accuracy, tuned.n_examples) == (1, 16)
    assert tuned.label_mass > 10 * before.label_mass
    assert tuned.provenance["weights"] == before.provenance["weights"]
    engine = evaluator.backends.engines[base].engine
    ((_, again),) = engine.score(before.predictions.prompts[:1], "ny")
    assert np.diff(again.logprobs) == pytest.approx(before.predictions.scores[0], abs=1e-4)


@pytest.mark.parametrize("architecture", [*ARCHITECTURES, "gpt_neox"])
def test_the_loss_and_its_gradient_are_those_of_the_answers_alone(calls, tmp_path, architecture):
    folder = save_checkpoint(tmp_path / "model", architecture, **ARCHITECTURES.get(architecture, {}))
    model = AutoModelForCausalLM.from_pretrained(folder, attn_implementation="eager")
    start = list(range(10, 40))
    batch = [
        TrainingExample(np.array(start + own), answer) for own, answer in [([7], (8, 9)), ([5, 6, 7], (9,)), ([], (4,))]
    ]
    loss = training.answer_loss(model, LocalModel(str(folder), None, None, calls), batch)
    expected = 0
    for prompt, answer in batch:
        ids, labels = torch.tensor([[*prompt, *answer]]), torch.tensor([[-100] * len(prompt) + list(answer)])
        expected += len(answer) * model(ids, labels=labels).loss
    assert loss.item() == pytest.approx(expected.item(), abs=1e-4)
    found, wanted = (torch.autograd.grad(each, model.get_input_embeddings().weight)[0] for each in (loss, expected))
    torch.testing.assert_close(found, wanted, atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize("architecture", ["llama", "qwen2", "qwen3", "mistral", "gemma2"])
def test_fused_layers_give_the_loss_and_the_gradients_of_pefts_own(calls, tmp_path, architecture):
    import peft

    from tabgate.engines.finetune.fused_lora import fuse_layers

    folder = save_checkpoint(tmp_path / "model", architecture, **ARCHITECTURES[architecture])
    settings = peft.LoraConfig(r=4, lora_alpha=12, target_modules="all-linear", init_lora_weights=False)
    model = peft.get_peft_model(AutoModelForCausalLM.from_pretrained(folder), settings)
    weights = [each for each in model.parameters() if each.requires_grad]
    batch = [TrainingExample(np.array([*range(10, 40), *own]), (8, 9)) for own in ([7], [5, 6, 7])]

    def loss_and_gradients():
        loss = training.answer_loss(model, LocalModel(str(folder), None, None, calls), batch)
        return loss, *torch.autograd.grad(loss, weights)

    expected = loss_and_gradients()
    fuse_layers(model)
    last_step = model.get_base_model().model.layers[0].mlp(torch.ones(1, 2, model.config.hidden_size)).grad_fn
    assert "LoraProduct" in last_step.name()
    assert ("Gate" in last_step.next_functions[0][0].name()) == (architecture != "gemma2")
    torch.testing.assert_close(loss_and_gradients(), expected, atol=1e-4, rtol=1e-3)


def test_the_loss_of_an_encoder_decoder_is_that_of_transformers(calls, tmp_path):
    model = AutoModelForSeq2SeqLM.from_pretrained(save_t5(tmp_path / "t5"))
    batch = [TrainingExample(np.array([5, 6, 1, -1]), (8, 9, 1)), TrainingExample(np.array([7, 1, -1]), (9, 1))]
    loss = training.answer_loss(model, LocalModel(str(tmp_path / "t5"), None, None, calls), batch)
    each = [
        len(answer) * model(torch.tensor(ids[None, :-1]), labels=torch.tensor([answer])).loss for ids, answer in batch
    ]
    assert loss.item() == pytest.approx(sum(each).item(), abs=1e-4)


def test_the_examples_are_trained_on_and_no_test_row_is(evaluator, tiny_llama, trainings):
    case, shown = make_case(f"hf:{tiny_llama},finetune=lora,epochs=2", **COLOURS), []
    result = evaluator.evaluate(case, lambda done, total, unit="prompts": shown.append((done, total, unit)))
    split, tokenizer = (
        evaluator.set_up(case).split,
        evaluator.backends.engines[f"hf:{tiny_llama}"].engine.model.tokenizer,
    )
    taught = [tokenizer.decode([*example.prompt[1:], *example.answer]) for example in trainings[0]]
    assert taught == [f"Row {100 + row}:{['x no', 'o yes'][row % 2]}" for row in split.examples.features.index]
    assert not set(split.examples.features.index) & set(result.rows)
    assert (8, 8, "training steps") in shown


@pytest.mark.needs_studies("feature_shift")
def test_one_training_serves_every_shift_of_the_test_rows_and_every_method(evaluator, tiny_llama, trainings):
    axes = {"dataset": "iris", "shots": 3, "rows": 3, "shift": ["none", "most:50", "random:25", "most:50+omit"]}
    model = resolve_model(f"hf:{tiny_llama},finetune=lora,epochs=1")
    cases = expand_grid("study", axes | {"method": ["default", "calibrate", "nearest"]}, [model])
    results = [evaluator.evaluate(case) for case in cases]
    assert {case.method for case in cases} == {"default", "calibrate"}
    assert len(trainings) == len({each.provenance["trained_weights"] for each in results}) == 1
    assert not any("Examples" in prompt.user for each in results for prompt in each.predictions.prompts)
    assert len(evaluator.backends.engines._engines) == 2


@pytest.mark.slow
def test_every_serializer_is_trained_on_as_it_is_asked(evaluator, tiny_llama, trainings):
    for serializer in set(SERIALIZERS) - {"natural_language"}:
        case = make_case(
            f"hf:{tiny_llama},finetune=ia3,epochs=1", dataset="iris", shots=3, rows=3, serializer=serializer
        )
        asked = evaluator.evaluate(case).predictions.prompts
        untrained = evaluator.evaluate(replace(case, shots=0)).predictions.prompts
        assert asked == untrained
    assert len(trainings) == len(SERIALIZERS.entries) - 1


def test_a_regression_learns_to_write_a_number_and_to_stop(tiny_llama, tmp_path):
    pd.DataFrame({"colour": list("xo" * 30), "price": [1.5, 20] * 30}).to_csv(tmp_path / "prices.csv", index=False)
    tabgate.register_dataset("prices", file=tmp_path / "prices.csv", target="price", regression=True, held_out=True)
    tabgate.register_template("price", "{{ cells.colour }}")
    model = f"hf:{tiny_llama},finetune=full,learning_rate=0.01,epochs=10"
    assert tabgate.evaluate("prices", model, shots=16, template="price").rmse == 0


@pytest.mark.slow
def test_training_is_seeded_and_seeds_are_averaged(tiny_llama, tmp_path):
    def run(**options):
        model = {"tuned": f"hf:{tiny_llama},finetune=lora,epochs=1"}
        axes = {"template": "short", "shots": "all", "seed": [1, 2]}
        return tabgate.run("colours", model, **axes, folder=tmp_path / "reports", progress=False, **options)

    state = torch.random.get_rng_state()
    first, again = run(), run(fresh=True)
    digests = [[record.provenance["trained_weights"] for record in each.records] for each in (first, again)]
    assert digests[0] == digests[1]
    assert len(set(digests[0])) == 2
    assert len(list((tmp_path / os.environ["TABGATE_CACHE_DIR"] / FOLDER).glob("[!.]*"))) == 4
    assert len({record.model_identity for record in first.records}) == 1
    assert "±" in str(first.table(metric="log_loss"))
    assert torch.equal(state, torch.random.get_rng_state())


@pytest.mark.slow
def test_the_plan_counts_the_training_and_workers_train_once(project, tiny_llama):
    project.conftest("""
        import tabgate
        from dataclasses import replace

        @tabgate.register_shift("times", argument=int)
        def times(split, factor):
            return replace(split, test=replace(split.test, features=split.test.features * factor))
    """)
    project.study(axes='dataset="iris", shots=[0, 6], rows=3, shift=["none", "times:2", "times:3"]')
    model = f"--model=tuned=hf:{tiny_llama},finetune=lora,epochs=3"
    cache = project.path / os.environ["TABGATE_CACHE_DIR"] / FOLDER
    plan = project.run(model, "--bench-plan").text
    assert "training: tuned: 1 fine-tuning, 0 of them cached; 6 steps over" in plan
    assert not cache.exists()
    outcome = project.run(model, "-n2", subprocess=True)
    outcome.assert_outcomes(passed=6)
    assert "at 0 shots there is nothing to train on" in outcome.text
    assert len(list(cache.glob("[!.]*"))) == 1
    plan = project.run(model, "--bench-plan")
    assert "1 fine-tuning, 1 of them cached\n" in plan.text
    plan.stdout.re_match_lines([r"tuned +6 +18 +18 +0 "])


@pytest.mark.slow
def test_a_run_that_is_killed_while_it_saves_leaves_no_half_adapter(tiny_llama, tmp_path, trainings):
    model = f"hf:{tiny_llama},finetune=lora,epochs=1"
    script = f"""
import os, peft, tabgate
peft.LoraConfig.save_pretrained = lambda *_, **__: os.kill(os.getpid(), 9)
tabgate.evaluate("iris", {model!r}, shots=3, rows=3)
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == -signal.SIGKILL
    cache = tmp_path / os.environ["TABGATE_CACHE_DIR"] / FOLDER
    assert not list(cache.glob("[!.]*"))
    assert tabgate.evaluate("iris", model, shots=3, rows=3).invalid_rate == 0
    assert (len(trainings), list(cache.glob("*.partial"))) == (1, [])


def test_weights_that_were_deleted_or_cut_off_are_trained_again(tiny_llama, tmp_path, trainings):
    for _ in range(2):
        tabgate.evaluate("iris", f"hf:{tiny_llama},finetune=lora,epochs=1", shots=3, rows=3)
        for path in (tmp_path / os.environ["TABGATE_CACHE_DIR"] / FOLDER).glob("*/*.safetensors"):
            path.write_bytes(b"cut off")
    assert len(trainings) == 2


@pytest.mark.parametrize("kind", ["lora", "ia3", "full"])
def test_exported_weights_open_in_their_library_and_give_the_same_scores(tiny_llama, tmp_path, capsys, trainings, kind):
    model, out = f"hf:{tiny_llama},finetune={kind},epochs=1", tmp_path / "out"
    tuned = tabgate.evaluate("colours", model, shots=16, template="short")
    command = ["export", "colours", "--shots=16", "--template=short", "--layout=adapter", f"--out={out}"]
    assert main([*command, f"--model={model}"]) == 0
    assert len(trainings) == 1
    exported = tabgate.evaluate("colours", f"hf:{out}", shots=0, template="short")
    np.testing.assert_allclose(exported.predictions.scores, tuned.predictions.scores, atol=1e-5)

    plain = (AutoModelForCausalLM if kind == "full" else peft.AutoPeftModelForCausalLM).from_pretrained(out)
    tokenizer, text = LocalModel(str(tiny_llama), None, None, None).tokenizer, tuned.predictions.prompts[0].user
    no, yes = (plain_logprob(plain, tokenizer(text + label).input_ids, len(text) + 1) for label in (" no", " yes"))
    assert tuned.predictions.scores[0] == pytest.approx(yes - no, abs=1e-4)
    assert main([*command, f"--model={model}"]) == main([*command, f"--model=hf:{tiny_llama}"]) == 4
    assert "is there already" in capsys.readouterr().err


@pytest.mark.parametrize("template", ["default", "default_v1"])
def test_an_exported_adapter_is_asked_with_the_default_prompt_that_it_learnt(tiny_llama, tmp_path, template):
    model, out = f"hf:{tiny_llama},finetune=lora,epochs=1", tmp_path / "out"
    tuned = tabgate.evaluate("colours", model, shots=4, rows=4, template=template)
    case = ["colours", "--shots=4", f"--template={template}", f"--model={model}"]
    assert main(["export", *case, "--layout=adapter", f"--out={out}"]) == 0
    if template == "default_v1":  # As release 0.1 wrote it.
        path = next(out.glob("*.rows"))
        path.write_text(path.read_text().replace(', "template": "default_v1"', ""))
        assert "template" not in path.read_text()
    exported = tabgate.evaluate("colours", f"hf:{out}", rows=4)
    assert list(exported.predictions.prompts) == list(tuned.predictions.prompts)
    np.testing.assert_allclose(exported.predictions.scores, tuned.predictions.scores, atol=1e-5)


def test_an_exported_adapter_is_judged_only_on_rows_that_it_was_not_trained_on(tiny_llama, tmp_path):
    out, model = tmp_path / "out", f"--model=hf:{tiny_llama},finetune=lora,epochs=1"
    assert main(["export", "colours", "--shots=16", "--template=short", "--layout=adapter", f"--out={out}", model]) == 0
    pd.read_csv(tmp_path / "colours.csv")[::-1].to_csv(tmp_path / "turned.csv", index=False)
    for name in ("colours", "turned"):
        tabgate.register_dataset(name, file=tmp_path / f"{name}.csv", keep=["id", "colour"])

    def evaluate(name, **axes):
        return tabgate.evaluate(name, f"hf:{out}", template="short", **axes)

    assert evaluate("colours").n_test == 30
    for name, axes in [("colours", {"fold": 1}), ("turned", {})]:
        with pytest.raises(ModelError, match=r"was trained on \d+ of these 30 test rows"):
            evaluate(name, **axes)
    next(out.glob("*.rows")).unlink()
    with pytest.raises(ModelError, match="give the table a test_file"):
        evaluate("colours")


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("smollm2-135m,epochs=3", "epochs needs finetune"),
        ("smollm2-135m,finetune=qlora", "'lora', 'ia3' or 'full'"),
        ("smollm2-135m,finetune=lora,adapter=./other", "finetune.*adapter"),
        ("gpt-4o-mini,finetune=lora", "finetune"),
    ],
)
def test_a_wrong_spec_is_refused_before_anything_runs(spec, message):
    with pytest.raises(UsageError, match=message):
        resolve_model(spec)


def test_a_protocol_of_the_users_is_not_trained_for_in_silence(tiny_llama):
    tabgate.register_protocol("own", lambda problem, regime: [], lambda problem, conversation: None)
    with pytest.raises(CannotRun, match="needs the protocol row"):
        tabgate.evaluate("iris", f"hf:{tiny_llama},finetune=lora", shots=3, protocol="own")
