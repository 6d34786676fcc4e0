"""The fused operators, each with its shapes and its formula. docs/operators.md says how to add one."""

from . import attention, experts, layers, products
from .entry import OPERATORS, Call, Operator

__all__ = ["OPERATORS", "Call", "Operator", "attention", "experts", "layers", "products"]
