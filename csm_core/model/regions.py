"""Marks the parts of a frame that `torch.compile` may fuse. Each compiles whole, by itself.

A frame has 140 layers. As one graph it would take many minutes to compile, and its regions are few.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import wraps
from typing import Any, ParamSpec, TypeVar

import torch

Compiler = Callable[[Callable[..., Any]], Callable[..., Any]]
P = ParamSpec("P")
R = TypeVar("R")

_compiler: ContextVar[Compiler | None] = ContextVar("compiler", default=None)


def region(function: Callable[P, R]) -> Callable[P, R]:
    @wraps(function)
    def call(*arguments: P.args, **options: P.kwargs) -> R:
        compiler = None if torch.compiler.is_dynamo_compiling() else _compiler.get()
        return (compiler(function) if compiler else function)(*arguments, **options)

    return call


@contextmanager
def compiled_by(compiler: Compiler | None) -> Iterator[None]:
    """On this thread, run each region as the compiler makes it. With None, run it as it is."""
    token = _compiler.set(compiler)
    try:
        yield
    finally:
        _compiler.reset(token)
