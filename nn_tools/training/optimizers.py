"""RMSprop, Adam, RAdam and QHAdam as one update rule whose coefficients depend on the step.

    m <- beta1 m + (1 - beta1) g
    v <- beta2 v + (1 - beta2) g^2
    w <- w - (of_gradient g + of_momentum m) / (sqrt(of_square v + inner) + outer)

One compiled kernel therefore serves all four, and the learning-rate schedule too.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

_EPSILON = 1e-7  # Keras's default


class Coefficients(NamedTuple):
    beta1: Any
    beta2: Any
    of_gradient: Any
    of_momentum: Any
    of_square: Any
    inner: Any = 0.0
    outer: Any = _EPSILON


def rmsprop(step: int, rate: float, rho: float = 0.9) -> Coefficients:
    """As in Keras: no momentum, no bias correction, and epsilon under the root."""
    return Coefficients(0.0, rho, rate, 0.0, 1.0, inner=_EPSILON, outer=0.0)


def qhadam(step: int, rate: float, nu1: float = 0.7, beta1: float = 0.995, beta2: float = 0.999) -> Coefficients:
    """Ma and Yarats (2019), with nu2 = 1: the step is a weighted mean of the gradient and its debiased momentum."""
    return Coefficients(beta1, beta2, rate * (1 - nu1), rate * nu1 / (1 - beta1**step), 1 / (1 - beta2**step))


def adam(step: int, rate: float) -> Coefficients:
    """Kingma and Ba (2015), which is QHAdam with all the weight on the momentum."""
    return qhadam(step, rate, nu1=1.0, beta1=0.9)


def radam(step: int, rate: float, beta1: float = 0.9, beta2: float = 0.999) -> Coefficients:
    """Liu et al. (2020): momentum alone until v rests on enough steps, then Adam with its variance rectified.

    Like PyTorch, this switches at rho > 5, which is step 6.
    """
    longest = 2 / (1 - beta2) - 1
    rho = longest - 2 * step * beta2**step / (1 - beta2**step)
    debiased = rate / (1 - beta1**step)
    if rho <= 5:
        return Coefficients(beta1, beta2, 0.0, debiased, 0.0, outer=1.0)
    rectifier = math.sqrt((rho - 4) * (rho - 2) * longest / ((longest - 4) * (longest - 2) * rho))
    return Coefficients(beta1, beta2, 0.0, rectifier * debiased, 1 / (1 - beta2**step))


# Each takes the step, counted from 1, and the learning rate.
OPTIMIZERS: dict[str, Callable[[int, float], Coefficients]] = {
    "rmsprop": rmsprop,
    "adam": adam,
    "radam": radam,
    "qhadam": qhadam,
}


def update(weights: Any, momentum: Any, square: Any, gradient: Any, c: Coefficients, sqrt: Any) -> tuple[Any, Any, Any]:
    """New weights, momentum and mean square, for arrays of any library whose square root is `sqrt`."""
    momentum = c.beta1 * momentum + (1 - c.beta1) * gradient
    square = c.beta2 * square + (1 - c.beta2) * gradient * gradient
    change = (c.of_gradient * gradient + c.of_momentum * momentum) / (sqrt(c.of_square * square + c.inner) + c.outer)
    return weights - change, momentum, square
