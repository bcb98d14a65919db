"""Marks the regions of a frame that `torch.compile` may fuse. Each compiles whole, by itself.

A *region* is a function decorated with `region`. Generating a frame runs 140 layers, which as one
graph would take many minutes to compile. But it calls only a few distinct regions, each many times.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import wraps
from typing import Any, ParamSpec, TypeVar

import torch

Compiler = Callable[[Callable[..., Any]], Callable[..., Any]]  # gives a function's compiled form
P = ParamSpec("P")
R = TypeVar("R")

_active_compiler: ContextVar[Compiler | None] = ContextVar("compiler", default=None)


def region(function: Callable[P, R]) -> Callable[P, R]:
    """Make a function run compiled inside `compiled_by`, and as it is everywhere else."""

    @wraps(function)
    def call(*arguments: P.args, **options: P.kwargs) -> R:
        # A region that is called while another is being compiled becomes a part of that one.
        compiler = None if torch.compiler.is_dynamo_compiling() else _active_compiler.get()
        implementation = compiler(function) if compiler else function
        return implementation(*arguments, **options)

    return call


@contextmanager
def compiled_by(compiler: Compiler | None) -> Iterator[None]:
    """On this thread, run each region compiled by `compiler`. With None, run it uncompiled."""
    token = _active_compiler.set(compiler)
    try:
        yield
    finally:
        _active_compiler.reset(token)
