"""A shorter way through Numba, for functions that are plain loops over arrays and numbers.

It leaves out the passes for features that they do not use, and the work that Numba does twice. The
machine code is as good, and a first call takes about two thirds as long. This leans on Numba's
private names, so `jit` does without it if they have moved.
"""

import operator
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, update_wrapper
from types import FunctionType
from typing import Any

from llvmlite import binding
from numba.core import types
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.compiler_machinery import PassManager
from numba.extending import intrinsic

_UNUSED_PASSES = {
    "WithLifting",
    "InlineClosureLikes",
    "RewriteDynamicRaises",
    "MakeFunctionToJitFunction",
    "InlineInlinables",
    "FindLiterallyCalls",
    "LiteralUnroll",
    "LiteralPropagationSubPipelinePass",
    "InlineOverloads",
    "NopythonRewrites",
    "AnnotateTypes",
    "DumpParforDiagnostics",
}

for _name in (
    "_optimize_functions",
    "_optimize_final_module",
    "_finalize_dynamic_globals",
    "_get_module_for_linking",
    "get_pointer_to_function",
):
    getattr(JITCodeLibrary, _name)


class _Library(JITCodeLibrary):  # type: ignore[misc]
    """Numba optimises each function, and then the whole module twice. Once is enough."""

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout
        passes = binding.create_new_module_pass_manager()
        passes.add_sroa_pass()
        passes.add_simplify_cfg_pass()
        passes.run(module, self._codegen._pass_builder())

    def _optimize_final_module(self) -> None:
        passes, builder = self._codegen._module_pass_manager()
        passes.run(self._final_module, builder)

    def finalize(self) -> None:
        self._linking_libraries = list(_callees(self, {}))[::-1]
        super().finalize()


def _callees(library: Any, found: dict[Any, None]) -> dict[Any, None]:
    """Each library once, after all that it calls. The linker drops code that has no caller yet."""
    for callee in library._linking_libraries:
        if callee not in found:
            if isinstance(callee, _LinkedOnly):
                _callees(callee, found)
            found[callee] = None
    return found


class _NotLoaded:
    """Stands for the code generator, which has no copy of the function to give an environment."""

    def __init__(self, codegen: Any) -> None:
        self._codegen = codegen

    def __getattr__(self, name: str) -> Any:
        return getattr(self._codegen, name)

    def set_env(self, name: str, environment: Any) -> None:
        pass


class _LinkedOnly(_Library):
    """A function that only compiled code calls. The copies inside its callers are all that run."""

    @property
    def codegen(self) -> Any:
        return _NotLoaded(self._codegen) if self._finalized else self._codegen

    def finalize(self) -> None:
        self._finalize_dynamic_globals()
        for function in self._final_module.functions:
            if not function.is_declaration and function.linkage == binding.Linkage.external:
                function.linkage = "linkonce_odr"
        self._finalized = True

    def _get_module_for_linking(self) -> Any:
        return self._final_module

    def get_pointer_to_function(self, name: str) -> int:
        self._ensure_finalized()
        return 0  # Python has no way to call it.


_signatures: dict[Any, Any] = {}


@contextmanager
def _operators_remembered() -> Iterator[None]:
    """Numba tries a dozen templates on every `a + b`, each time that it meets one.

    This is only entered under the compiler's lock, so no other code is compiled with it.
    """
    functions: Any = types.BaseFunction
    resolve = functions.get_call_type

    def remember(function: Any, context: Any, args: Any, keywords: Any) -> Any:
        if getattr(function.typing_key, "__module__", None) != operator.add.__module__:
            return resolve(function, context, args, keywords)
        if (key := (function, *args)) not in _signatures:
            _signatures[key] = resolve(function, context, args, keywords)
        return _signatures[key]

    if resolve.__name__ != remember.__name__:
        functions.get_call_type = remember
    try:
        yield
    finally:
        functions.get_call_type = resolve


def _extreme(builtin: Any, beats: Any) -> Any:
    """Two-argument `min` or `max` in place. Numba compiles a function for each pair of types."""

    def define(typing: Any, left: Any, right: Any) -> Any:
        if not (isinstance(left, types.Number) and isinstance(right, types.Number)):
            signature = typing.resolve_function_type(builtin, (left, right), {})
            return signature, lambda context, builder, _, values: context.get_function(
                builtin, signature
            )(builder, values)
        kind = typing.unify_types(left, right)

        def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            compare = context.get_function(beats, types.boolean(kind, kind))
            return builder.select(compare(builder, values[::-1]), values[1], values[0])

        return kind(kind, kind), emit

    return intrinsic(define)


_BUILTINS = {
    "min": _extreme(min, operator.lt),
    "max": _extreme(max, operator.gt),
    "int": types.int64,
}


class ShortCompiler(Compiler):  # type: ignore[misc]
    """The `pipeline_class` of every compiled function."""

    def compile_extra(self, function: Any) -> Any:
        twin = FunctionType(function.__code__, function.__globals__ | _BUILTINS)
        with _operators_remembered():
            return super().compile_extra(update_wrapper(twin, function))

    def define_pipelines(self) -> list[PassManager]:
        state = self.state
        kind = _LinkedOnly if state.flags.no_cpython_wrapper else _Library
        state.library = kind(state.targetctx.codegen(), state.func_id.func_qualname)
        state.library.enable_object_caching()
        # This context is a copy. It would parse a module to find the size of every variable.
        state.targetctx.get_abi_sizeof = cache(state.targetctx.get_abi_sizeof)
        # Legalising says where each variable dies, which matters only if references are counted.
        unused = _UNUSED_PASSES if state.flags.nrt else _UNUSED_PASSES | {"IRLegalization"}
        (passes,) = super().define_pipelines()
        passes.passes = [step for step in passes.passes if step[0].__name__ not in unused]
        passes._ENFORCING = False
        return [passes]
