"""Families of operators, by their full names (`Relu`, `com.microsoft.Gelu`)."""


def standard(names: str) -> frozenset[str]:
    return frozenset(names.split())


def microsoft(names: str) -> frozenset[str]:
    return frozenset(f"com.microsoft.{name}" for name in names.split())


# The output is the first input's bytes under another shape.
RESHAPES = standard("Flatten Identity Reshape Squeeze Unsqueeze") | microsoft("ExpandDims")

# An output element is one function of the input elements at its own position.
ELEMENT_WISE = standard(
    """Abs Acos Acosh Add And Asin Asinh Atan Atanh BitShift BitwiseAnd BitwiseNot BitwiseOr BitwiseXor Ceil
    Celu Clip Cos Cosh Div Elu Equal Erf Exp Expm1 Floor Gelu Greater GreaterOrEqual HardSigmoid HardSwish
    IsInf IsNaN LeakyRelu Less LessOrEqual Log Log1p Mish Mod Mul Neg Not Or PRelu Pow Reciprocal Relu Round
    Selu Shrink Sigmoid Sign Sin Sinh Softplus Softsign Sqrt Sub Swish Tan Tanh ThresholdedRelu Where Xor"""
) | microsoft(
    "BiasGelu FastGelu Gelu QLinearAdd QLinearLeakyRelu QLinearMul QLinearSigmoid QLinearWhere QuickGelu"
)

VARIADIC = standard("Max Mean Min Sum")
CASTS = standard("BitCast Cast CastLike")

# Each run gives other values, whatever the inputs.
RANDOM = standard("Bernoulli Multinomial RandomNormal RandomNormalLike RandomUniform RandomUniformLike")
