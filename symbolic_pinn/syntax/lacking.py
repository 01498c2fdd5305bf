"""What people ask for and the language lacks, each with the way round it. Keys are the words that ask for it."""

from typing import NamedTuple


class Lack(NamedTuple):
    """What the language lacks, and the way round it."""

    what: str
    way: str

    @property
    def cause(self) -> str:
        return f"the language has no {self.what}"


def _by_word(lacks: dict[str, tuple[str, str]]) -> dict[str, Lack]:
    return {word: Lack(*lack) for words, lack in lacks.items() for word in words.split()}


RANDOM = Lack(
    "random terms or stochastic equations",
    'give one realisation as `f(t) = table("noise.csv", "t", "f")`, or solve its Fokker-Planck equation',
)
INDEXING = Lack("indices or lists", "name each component, as in `U = (u, v)`, or pick one with `dot(U, (1, 0))`")
OPERATOR_ALONE = Lack(
    "powers or functions of an operator, such as a fractional Laplacian",
    "apply it to a field, as in `laplace(laplace(u))`; a nonlocal one is `integral(K(x - s)*u(s) for s in [0, 1])`",
)
_SUMS = ("sums over an index", "write the terms out, or generate the text from Python")
_OPTIMA = (
    "objectives to minimise or maximise",
    "state the conditions for an optimum as equations, or add `problem.evaluate(net, objective)` to the torch loss",
)
_MESHES = ("meshes or CAD files", "join `box`, `disk`, `polygon`, `ball` and `cylinder` with `+`, `-` and `&`")
_CHOICES = ("other form of choice than `a if test else b`", "chain it: `a if x < 1 else b if x < 2 else c`")

# Words that start a statement.
STATEMENTS = _by_word(
    {
        "minimize minimise maximize maximise optimize optimise objective": _OPTIMA,
        "mesh load": _MESHES,
        "if elif case switch": _CHOICES,
        "for while repeat": ("loops", "list experiments as `parameter k in {1, 2}`, or generate the text from Python"),
        "import from def include": ("Python code or includes", "define `f(x) = ...`, or pass `functions=` from Python"),
        "plot print solve output save": ("commands", "run `symbolic-pinn solve FILE`, and then `eval` or `plot`"),
        "polar axisymmetric": ("coordinates of that name", "write `cylindrical r, theta` or `cylindrical r, z`"),
        "toroidal elliptic curvilinear bipolar": ("such coordinates", "write the operators out with their metric"),
    }
)

# Words that are called as functions.
CALLS = _by_word(
    {
        "rand randn random noise whitenoise white_noise normal uniform wiener brownian": RANDOM,
        "sum prod product series": _SUMS,
        "minimize minimise maximize maximise argmin argmax": _OPTIMA,
        "mesh stl gmsh rotate translate torus cone": _MESHES,
        "piecewise ifelse if iif select cases": _CHOICES,
        "conv convolve convolution fft fourier hilbert": (
            "transforms or named convolutions",
            "write the kernel out, as in `integral(K(x - s)*u(s) for s in [0, 1])`",
        ),
        "det inv inverse eig": ("determinants or inverses of tensors", "write it out from the components"),
        "lim limit": ("limits", "give the value there by a choice, as in `1 if x == 0 else sin(x)/x`"),
        "lambertw erfinv airy airyai airybi zeta legendre hermite laguerre ellipk ellipe expint hyp2f1 gammainc": (
            "function of that name",
            'give it as a `table("file", "x", "f")`, or as a torch function through `functions=`',
        ),
    }
)

# Names that would otherwise be fitted as constants.
NAMES = _by_word({"dW dW_t randn": RANDOM, "laplace Δ grad div curl": OPERATOR_ALONE})

# Functions that are written another way.
SPELLINGS = {
    word: spelling
    for words, spelling in {
        "ceil": "-floor(-x)",
        "round": "floor(x + 0.5)",
        "frac rem fmod": "mod(x, 1)",
        "factorial": "gamma(n + 1)",
        "sigmoid logistic expit": "(1 + tanh(x/2))/2",
        "relu ramp": "max(x, 0)",
        "clip clamp": "min(max(x, low), high)",
        "step": "heaviside(x)",
        "dirac": "delta(x - a)",
        "sec": "1/cos(x)",
        "csc": "1/sin(x)",
        "sinc": "1 if x == 0 else sin(x)/x",
        "log2": "log(x)/log(2)",
        "pow power": "x^n",
        "hypot": "sqrt(x^2 + y^2)",
        "hessian": "grad(grad(u))",
        "int integrate quad": "integral(f(s) for s in [a, b])",
        "caputo": "diff(u, t, 0.5)",
        "j0 j1 jv jn bessel": "besselj(0, x)",
        "k0 k1 kv": "besselk(0, x)",
        "i0 i1 iv": "besseli(0, x)",
        "circle": "disk((0, 0), 1)",
        "sphere": "ball((0, 0, 0), 1)",
        "rectangle rect square cube": "box((0, 0), (1, 1))",
    }.items()
    for word in words.split()
}

# The way round, for a built-in function that is given other arguments than it takes.
ARGUMENTS = {
    **dict.fromkeys(["min", "max"], "it compares values, and none finds a field's extreme: use `mean(u^20)^(1/20)`"),
    **dict.fromkeys(["log", "ln"], "for another base, write `log(x)/log(base)`"),
    **dict.fromkeys(["laplace", "Δ"], OPERATOR_ALONE.way),
    **{f"bessel{kind}": f"give the order first, as in `bessel{kind}(0, x)`" for kind in "jyik"},
    **dict.fromkeys(["integral", "mean"], "write `integral(u where x < 1)`, or `integral(f(s) for s in [a, b])`"),
}
