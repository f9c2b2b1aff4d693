"""What each step runs, at full size on a GPU and in miniature under the emulator."""

import shutil
import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from .bundle import Bundle
from .runner import Job, Record

Lanes = list[list[Job]]


@dataclass(frozen=True)
class Workload:
    name: str
    batch_size: int
    length: int = 0  # 0 for images

    def flags(self) -> list[str]:
        length = [f"--sequence-length={self.length}"] if self.length else []
        return [self.name, f"--batch-size={self.batch_size}", *length, "--precision=amp_bf16"]


@dataclass(frozen=True)
class Sizes:
    gpt2: Workload
    bert: Workload
    lora: Workload | None  # it has no miniature
    images: Workload
    small: Workload  # whose launches cost more than its kernels
    steps: int
    matrix_side: int
    generated_tokens: int


# For a card of 80 GB.
FULL_SIZE = Sizes(
    Workload("gpt2", 32, 1024),
    Workload("bert-base", 128, 128),
    Workload("smollm2-lora", 32, 512),
    Workload("resnet50", 256),
    Workload("resnet9", 16),
    steps=10,
    matrix_side=8192,
    generated_tokens=128,
)
MINIATURE = Sizes(
    Workload("gpt2-tiny", 1, 4),
    Workload("bert-tiny", 1, 4),
    None,
    Workload("mlp", 2),
    Workload("mlp", 2),
    steps=1,
    matrix_side=32,
    generated_tokens=1,
)
NO_PYTORCH = (
    "No module named 'torch'",
    "No module named 'transformers'",
    "Torch not compiled with CUDA",
    "Found no NVIDIA driver",
    "No CUDA GPUs are available",
)


class Setup:
    """Makes the jobs that run one bundle's programs."""

    def __init__(self, bundle: Bundle, chosen_steps: list[str]) -> None:
        self.bundle, self.chosen_steps = bundle, chosen_steps
        self.is_rehearsal = bundle.is_emulated
        self.sizes = MINIATURE if self.is_rehearsal else FULL_SIZE
        models = (self.sizes.gpt2, self.sizes.bert, self.sizes.lora, self.sizes.images)
        self.workloads = [model for model in models if model]
        # Jobs share the processors, so idle threads must not spin.
        self.env = {"LD_LIBRARY_PATH": bundle.library_path(), "OMP_WAIT_POLICY": "passive"}

    def program(self, name: str, program: str, *arguments: object) -> Job:
        return Job(name, [self.bundle.path(program), *map(str, arguments)], self.env)

    def measure(self, name: str, *arguments: object) -> Job:
        return self.program(name, "stretto-gpu-measure", *arguments)

    def measure_steps(self, command: str, w: Workload, steps: int) -> Job:
        return self.measure(f"{command} {w.name}", command, w.name, w.batch_size, w.length, steps)

    def tests(self, name: str, *filters: str, rehearse: str = "") -> Job:
        """`rehearse` is a further filter, which keeps a rehearsal short."""
        narrower = [rehearse] if rehearse and self.is_rehearsal else []
        job = self.program(name, "stretto-gpu-tests", "--no-colors", *filters, *narrower)
        return replace(job, env=job.env | ({"STRETTO_OPS": "softmax"} if self.is_rehearsal else {}))

    def pytorch(self, name: str, script: str, *arguments: object) -> Job:
        command = [sys.executable, self.bundle.path(script), *map(str, arguments)]
        env = {"HF_HUB_OFFLINE": "1", "PYTHONUNBUFFERED": "1"}
        if self.is_rehearsal:
            env["TORCHDYNAMO_DISABLE"] = "1"
        return Job(
            name,
            [*command, "--device=cpu" if self.is_rehearsal else "--device=cuda"],
            env,
            unavailable_if=NO_PYTORCH,
            substitute="on the CPU, without compiling" if self.is_rehearsal else "",
            is_required=self.is_rehearsal,
        )

    def pytorch_step(self, mode: str, workload: Workload) -> Job:
        flags = [*workload.flags(), f"--steps={self.sizes.steps}"]
        flags += [] if mode == "eager" else ["--compile"]
        return self.pytorch(f"{mode} {workload.name}", "torch_step.py", *flags)


def under(tool: str, arguments: list[str], job: Job) -> Job:
    """The job with an installed tool in front of its command. Without that, it is not run."""
    path = shutil.which(tool) or shutil.which(tool, path="/usr/local/cuda/bin")
    if path is None:
        return replace(job, skip_because=f"{tool} is not installed")
    return replace(job, command=[path, *arguments, *job.command])


def device(setup: Setup) -> Lanes:
    query = "--query-gpu=name,driver_version,power.limit,clocks.max.sm"
    return [
        [under("nvidia-smi", [query, "--format=csv"], Job("nvidia-smi", []))],
        [setup.measure("versions", "device")],
        [setup.measure("cuDNN's device", "cudnn-device")],
        [setup.measure("rates", "rates", setup.sizes.matrix_side)],
    ]


def gradient_fault(workload: Workload, record: Record) -> str:
    # bf16 rounds by 0.4%, and a dozen layers of that stay well inside these limits. A wrong kernel
    # doesn't. A fresh ResNet-50's gradient is chaotic: in PyTorch too, bf16 changes it by over
    # 100%, while its norm hardly moves. So for images only the norm is judged.
    limits = {"loss_error": 0.03, "norm_error": 0.1}
    limits |= {"gradient_error": 0.1} if workload.length else {}
    for key, limit in limits.items():
        if record[key] is None or not record[key] < limit:  # JSON has null for NaN
            return f"{key} is {record[key]}, and must be under {limit}"
    return "" if record["repeats"] else "two runs with one seed differ"


def two_ranks(setup: Setup) -> Job:
    job = setup.tests("NCCL on two ranks", "--test-case=under mpirun*")
    if not setup.is_rehearsal and len(list(Path("/dev").glob("nvidia[0-9]*"))) < 2:
        return replace(job, skip_because="that needs two GPUs")
    return under("mpirun", ["--allow-run-as-root", "--oversubscribe", "-n", "2"], job)


def results(setup: Setup) -> Lanes:
    # These take much of the card's memory, so they share a lane, at a quarter of the batch.
    large = [
        replace(
            setup.measure_steps("gradients", replace(w, batch_size=max(w.batch_size // 4, 1)), 2),
            find_fault=partial(gradient_fault, w),
        )
        for w in setup.workloads
    ]
    offsets = setup.tests("64-bit offsets", "--test-suite=long")
    large.append(replace(offsets, skip_because="that takes 12 GiB" if setup.is_rehearsal else ""))
    others = "--test-suite-exclude=op table,training,fast paths,nccl,long"
    one_rank = setup.tests("NCCL on one rank", "--test-suite=nccl")
    lanes = [
        large,
        [setup.tests("op table, 16-bit", "--test-suite=op table", "--test-case=16-bit*")],
        [setup.tests("op table, the rest", "--test-suite=op table", "-tce=16-bit*")],
        [setup.tests("training", "--test-suite=training", rehearse="--test-case=*generates*")],
        [setup.tests("fast paths", "--test-suite=fast paths", rehearse="--test-case=*decoding*")],
        [setup.tests("devices", others, rehearse="--test-case=*cross between*")],
        [replace(one_rank, env=one_rank.env | {"NCCL_DEBUG": "VERSION"}), two_ranks(setup)],
    ]
    # Nothing is timed in this step, so PyTorch fills its cache of compiled kernels now.
    if "pytorch" in setup.chosen_steps:
        lanes += [[setup.pytorch_step("precompile", workload)] for workload in setup.workloads]
    return lanes


def speed(setup: Setup) -> Lanes:
    sizes = setup.sizes
    flags = [f"--steps={sizes.steps}", "--device=cuda", "--json"]
    jobs = [
        setup.program(f"bench {w.name}", "stretto", "bench", *w.flags(), *flags)
        for w in setup.workloads
    ]
    small = ["stretto", "bench", *sizes.small.flags(), *flags]
    jobs += [
        setup.program("bench small", *small),
        setup.program("bench small as a graph", *small, "--cuda-graph"),
        setup.measure_steps("loader", sizes.images, sizes.steps),
        setup.measure("bench attention", "attention", sizes.gpt2.batch_size, sizes.gpt2.length),
        setup.measure("generation", "generate", sizes.gpt2.name, sizes.generated_tokens),
    ]
    return [jobs]


def kernels(setup: Setup) -> Lanes:
    substitute = "with a mock of CUPTI" if setup.is_rehearsal else ""
    jobs = [setup.measure_steps("trace", w, min(setup.sizes.steps, 3)) for w in setup.workloads]
    return [[replace(j, substitute=substitute, unavailable_if=("CUPTI refused",)) for j in jobs]]


def pytorch(setup: Setup) -> Lanes:
    gpt2 = setup.sizes.gpt2
    jobs = [setup.pytorch_step(mode, w) for mode in ("compiled", "eager") for w in setup.workloads]
    script = "gpu_check/torch_attention.py"
    return [[*jobs, setup.pytorch("cuDNN attention", script, gpt2.batch_size, gpt2.length)]]


def sanitizer(setup: Setup) -> Lanes:
    if setup.is_rehearsal:
        job = setup.tests("compute-sanitizer", "--test-case=each model*")
        return [[replace(job, substitute="without it, on the same test")]]
    lanes = []
    for tool in ("memcheck", "racecheck", "initcheck", "synccheck"):
        job = replace(
            setup.tests(tool, "--test-case=each model*"), unavailable_if=("Device not supported",)
        )
        flags = ["--tool", tool, "--error-exitcode", "1", "--report-api-errors", "no"]
        # initcheck must also see what cuBLASLt and cuDNN store, since our kernels read it.
        flags += [] if tool == "initcheck" else ["--kernel-name", "kns=stretto"]
        lanes.append([under("compute-sanitizer", flags, job)])
    return lanes


@dataclass(frozen=True)
class StepDefinition:
    lanes: Callable[[Setup], Lanes]
    seconds: int
    evidence: str

    @property
    def name(self) -> str:
        return self.lanes.__name__


STEPS = [
    StepDefinition(
        device, 20, "the card, versions, cuDNN's serialized device, copy and GEMM rates"
    ),
    StepDefinition(results, 150, "op table, training, NCCL; bf16 gradients; two runs bit for bit"),
    StepDefinition(speed, 90, "four models in bf16; a CUDA graph, loader, attention, generation"),
    StepDefinition(kernels, 40, "each kernel's time and launches, and idle time, from CUPTI"),
    StepDefinition(
        pytorch, 170, "the same steps in PyTorch, compiled and eager; cuDNN's attention"
    ),
    StepDefinition(sanitizer, 100, "compute-sanitizer's four tools, on small models of each kind"),
]
