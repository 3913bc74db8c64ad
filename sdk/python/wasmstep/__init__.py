"""Turns a Python function into a wasmstep step."""

from wasmstep._context import Context
from wasmstep._export import PermanentError, export

__all__ = ["Context", "PermanentError", "export"]
