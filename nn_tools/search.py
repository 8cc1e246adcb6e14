"""The hyperparameter search space, the settings that all trials share, and the draw of trial n."""

import math
import random
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import AfterValidator, Field, NonNegativeFloat, NonNegativeInt, PositiveInt

from hybridcam.formats import changes
from hybridcam.settings import Table

OptimizerName = Literal["rmsprop", "adam", "radam", "qhadam"]


def _ordered(bounds: tuple[float, float]) -> tuple[float, float]:
    if bounds[0] > bounds[1]:
        raise ValueError("the lower bound must come first")
    return bounds


_Ordered = AfterValidator(_ordered)
_Depth = Annotated[int, Field(ge=1, le=64)]
_Width = Annotated[int, Field(ge=1, le=4096)]
_Epochs = Annotated[int, Field(ge=1, le=1_000_000)]
_Fraction = Annotated[float, Field(ge=0, lt=1)]
_Positive = Annotated[float, Field(gt=0)]


class SearchSpace(Table):
    """Inclusive bounds and lists of choices. The defaults are Table 3 of the paper."""

    hidden_layers: Annotated[tuple[_Depth, _Depth], _Ordered] = (4, 11)
    width: Annotated[tuple[_Width, _Width], _Ordered] = (128, 512)
    batch_norm: Annotated[tuple[bool, ...], Field(min_length=1)] = (False, True)
    dropout: Annotated[tuple[_Fraction, _Fraction], _Ordered] = (0.0, 0.25)
    optimizer: Annotated[tuple[OptimizerName, ...], Field(min_length=1)] = ("rmsprop", "adam", "radam", "qhadam")
    leaky_slope: Annotated[tuple[_Fraction, _Fraction], _Ordered] = (0.0, 0.4)
    learning_rate: Annotated[tuple[_Positive, _Positive], _Ordered] = (1e-5, 1e-2)


class TrainingSettings(Table):
    """The defaults are those with which the paper's networks were trained, but for `output_layer` and `precision`."""

    seed: NonNegativeInt = 0
    epochs: _Epochs = 100
    batch_size: Annotated[int, Field(ge=2, le=1 << 17)] = 5000
    patience: _Epochs = 5
    samples_per_epoch: PositiveInt | None = None
    validation_samples: PositiveInt | None = None
    max_operations: _Positive | None = None  # floating-point operations in a trial, at 6 per weight and sample
    schedule: Literal["constant", "cosine"] = "constant"
    keep: Literal["best", "last"] = "best"  # the epoch whose weights the bundle gets
    loss: Literal["mse", "mae"] = "mse"
    input_noise: NonNegativeFloat = 0.0  # standard deviation of the noise added to normalised inputs
    memory_noise: NonNegativeFloat = 0.0  # the same, as a share, of a factor on all of a sample's previous tendencies
    precipitation_penalty: NonNegativeFloat = 0.0  # weight of training.water_budget's deficit in the loss
    members: Annotated[int, Field(ge=1, le=64)] = 1  # they share the budget
    output_layer: Literal["standardised", "plain"] = "standardised"  # see nn_tools.training.scaling
    precision: Literal["auto", "float32", "bfloat16"] = "auto"  # of the matrix products in training
    space: SearchSpace = SearchSpace()


class Hyperparameters(Table):
    """One point of the search space. Every hidden layer is dense, leaky ReLU, optional batch norm, dropout."""

    hidden_layers: int
    width: int
    batch_norm: bool
    dropout: float
    optimizer: OptimizerName
    leaky_slope: float
    learning_rate: float

    def kernel_shapes(self, n_inputs: int, n_outputs: int) -> list[tuple[int, int]]:
        hidden = [self.width] * self.hidden_layers
        return list(zip([n_inputs, *hidden], [*hidden, n_outputs], strict=True))


class Budget(NamedTuple):
    """The most work that a trial, or one member of its ensemble, may do. Its last epoch may be a short one."""

    batch_size: int
    steps_per_epoch: int
    steps: int

    @property
    def epochs(self) -> int:
        return math.ceil(self.steps / self.steps_per_epoch)

    @classmethod
    def of(cls, design: Hyperparameters, settings: TrainingSettings, samples: int, n_in: int, n_out: int) -> "Budget":
        samples = min(samples, settings.samples_per_epoch or samples)
        batch_size = min(samples, settings.batch_size)
        steps = settings.epochs * (samples // batch_size)
        if settings.max_operations:
            per_step = 6 * batch_size * sum(map(math.prod, design.kernel_shapes(n_in, n_out)))
            steps = min(steps, max(1, int(settings.max_operations / per_step)))
        return cls(batch_size, samples // batch_size, max(1, steps // settings.members))


PAPER_SPACE = SearchSpace()
DEFAULT_SETTINGS = TrainingSettings()


def trial_changes(stored: dict[str, Any], present: dict[str, Any]) -> list[str]:
    """What differs between the identities of two trials: their number, data or single settings."""
    before = {key: stored.get(key) for key in present}
    keys = changes(before, present, {"settings": DEFAULT_SETTINGS.model_dump(mode="json")})
    keys.pop("data.forcing", None)  # it describes the data, which the fingerprint identifies
    keys.pop("settings.precision", None)  # what counts is the one that was used
    wanted, used = present.get("settings", {}).get("precision", "auto"), stored.get("precision", "float32")
    if wanted not in ("auto", used):
        keys["precision"] = used, wanted
    return list(dict.fromkeys(key.removeprefix("settings.").partition(".")[0] for key in keys))


def draw_trial(number: int, seed: int = 0, space: SearchSpace = PAPER_SPACE) -> Hyperparameters:
    """Trial `number` of a search: uniform in each hyperparameter, and in the logarithm of the learning rate."""
    # Python promises that random() gives the same sequence in every version, which it does not for its other methods.
    uniform = random.Random(f"{seed}/{number}").random

    def real(low: float, high: float) -> float:
        return low + (high - low) * uniform()

    def whole(low: int, high: int) -> int:
        return low + int((high - low + 1) * uniform())

    lowest, highest = space.learning_rate
    return Hyperparameters(
        hidden_layers=whole(*space.hidden_layers),
        width=whole(*space.width),
        batch_norm=space.batch_norm[whole(0, len(space.batch_norm) - 1)],
        dropout=round(real(*space.dropout), 6),
        optimizer=space.optimizer[whole(0, len(space.optimizer) - 1)],
        leaky_slope=round(real(*space.leaky_slope), 6),
        # Rounded, as exp and log may differ in the last bit between machines.
        learning_rate=float(f"{math.exp(real(math.log(lowest), math.log(highest))):.6g}"),
    )
