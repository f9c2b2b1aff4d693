"""The small tasks on which the methods are measured, each chosen so that its methods can pay."""

import string
from dataclasses import dataclass, field

from kept_runs import KeptRuns


@dataclass(frozen=True)
class Task:
    command: str
    metric: str
    batches: int
    tunings: tuple[str, ...]  # the baseline takes the best, and the methods inherit it
    methods: tuple[str, ...]  # each as in a recipe, after "name: "
    timed: str  # shortens the run, but keeps the share of it that each phase of a method takes
    own_rates: dict[str, float] = field(default_factory=dict)


def rates(*values: float) -> tuple[str, ...]:
    return tuple(f"optimizer.lr={value}" for value in values)


# The first 2,000 images of one training file, and its other 8,000 to evaluate on.
CIFAR = "data.path=datasets/cifar-10/data_batch_1.bin data.eval_fraction=0.8"
RESNET = f"cifar10-resnet20 {CIFAR} model=resnet9 model.width=16 data.batch_size=64"
SST2 = "data.eval=made/sst2-held-out.tsv data.text=sentence data.label=label show_predictions=0"
TASKS = {
    "ResNet": Task(
        RESNET,
        "eval/accuracy",
        744,
        tuple(
            f"optimizer.lr={rate} optimizer.weight_decay={decay}"
            for rate, decays in {
                0.02: (5e-4, 3e-3, 1e-2),
                0.06: (5e-4, 3e-3, 1e-2, 2e-2),
                0.15: (5e-3,),
            }.items()
            for decay in decays
        ),
        (
            "augmix",
            "blurpool",
            "colout",
            "cutmix",
            "cutout",
            "ghost_batchnorm, ghost_batch_size: 16",
            "label_smoothing",
            "layer_freezing",
            "mixup",
            "progressive_resizing",
            "randaugment, depth: 1",
            "sam",
            "selective_backprop",
            "squeeze_excite, min_channels: 64, latent_channels: 16",
            "stochastic_depth",
            "weight_standardization",
        ),
        "data.eval_fraction=0.96 max_duration=48ba",
    ),
    "Constant rate": Task(
        f"{RESNET} scheduler=constant optimizer.weight_decay=3e-3",
        "eval/accuracy",
        310,
        rates(0.01, 0.03),
        ("ema, half_life: 10ba", "recompute_batch_norm, samples: 512", "swa, update_interval: 5ba"),
        "max_duration=100ba",
    ),
    "Airbench": Task(
        f"cifar10-fast {CIFAR} data.eval_fraction=0.2",
        "eval/accuracy",
        64,
        rates(0.1, 0.2),
        ("patch_whitening",),
        "max_duration=64ba",
    ),
    "MLP": Task(
        f"cifar10-resnet20 {CIFAR} data.eval_fraction=0.4 model=mlp model.hidden=[1024,1024] "
        "model.dropout=0.3",
        "eval/accuracy",
        460,
        rates(0.01, 0.03, 0.1),
        ("factorize", "gyro_dropout, p: 0.3"),
        "max_duration=60ba",
    ),
    "GPT": Task(
        "gpt2-tiny model.tokenizer=made/letters data.cache=made/letters data.max_length=512 "
        "data.batch_size=4 precision=amp_bf16",
        "eval/loss",
        250,
        rates(2e-3, 5e-3, 1e-2),
        (
            "alibi",
            "gradient_clipping",
            "low_precision_layernorm",
            "seq_length_warmup",
        ),
        "max_duration=30ba",
    ),
    "Qwen": Task(
        "qwen3-tiny-fast precision=fp32 data.cache=made eval_subset_num_batches=16",
        "eval/loss",
        50,
        rates(0.01),
        ("sampled_softmax",),
        "max_duration=10ba",
    ),
    "BERT": Task(
        f"finetune-text {SST2} model=bert_classifier model.size=tiny keep_best=false "
        "model.tokenizer=google-bert/bert-base-uncased data.train=made/sst2-large.tsv "
        "data.batch_size=64",
        "eval/accuracy",
        300,
        rates(5e-4, 1.5e-3),
        ("gated_linear_units",),
        "max_duration=60ba",
    ),
    "MiniLM": Task(
        f"finetune-text {SST2} model.pretrained=sentence-transformers/all-MiniLM-L6-v2 "
        "keep_best=false data.train=made/sst2-small.tsv",
        "eval/accuracy",
        189,
        rates(5e-5, 1.5e-4),
        ("freeze_blocks, share: 0.34", "lora"),
        "data.train=made/sst2-tiny.tsv max_duration=3ep",
        {"lora": 2e-3},
    ),
}


SST2_ROWS = {
    "held-out": slice(60_000, None, 3),
    "large": slice(0, 60_000, 3),
    "small": slice(0, 60_000, 60),
    "tiny": slice(0, 60_000, 300),
}


def write_sst2(runs: KeptRuns, part: str) -> None:
    runs.write_rows(f"sst2-{part}.tsv", "glue/SST-2/train.tsv", SST2_ROWS[part])


def write_data(runs: KeptRuns) -> None:
    for part in SST2_ROWS:
        write_sst2(runs, part)
    # With a vocabulary of words, a tiny GPT's time would all go to its head.
    letters = string.ascii_lowercase + string.digits + string.punctuation
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *letters, *(f"##{c}" for c in letters)]
    (runs.made / "letters").mkdir(exist_ok=True)
    (runs.made / "letters/vocab.txt").write_text("\n".join(tokens))
