"""A shorter way through Numba for a function that only compiled code calls.

Numba optimises such a function and makes machine code of it, and then does both again inside each
caller, which is the only copy that ever runs. Leaving out the first time saves a quarter of a first
call. This leans on Numba's private names, so `jit` does without it if they have moved.
"""

from typing import Any

from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler

for _name in ("_optimize_final_module", "_finalize_final_module", "get_pointer_to_function"):
    getattr(JITCodeLibrary, _name)


class _NotLoaded:
    """Stands for the code generator, which has no copy of the function to give an environment."""

    def __init__(self, codegen: Any) -> None:
        self._codegen = codegen

    def __getattr__(self, name: str) -> Any:
        return getattr(self._codegen, name)

    def set_env(self, name: str, environment: Any) -> None:
        pass


class _LinkedOnly(JITCodeLibrary):  # type: ignore[misc]
    @property
    def codegen(self) -> Any:
        return _NotLoaded(self._codegen) if self._finalized else self._codegen

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        self._ensure_finalized()
        return 0  # Python has no way to call it.


class CalleeCompiler(Compiler):  # type: ignore[misc]
    """The `pipeline_class` of a function without a wrapper for Python."""

    def define_pipelines(self) -> Any:
        state = self.state
        state.library = _LinkedOnly(state.targetctx.codegen(), state.func_id.func_qualname)
        return super().define_pipelines()
