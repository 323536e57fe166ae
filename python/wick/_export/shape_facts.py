"""Takes back what PyTorch's shape environment has learnt.

It knows no paths: a check made on one side would otherwise hold for the whole graph.
"""

from typing import Any

import sympy
from torch.fx.experimental.symbolic_shapes import ShapeEnv

_BY_SYMBOL = ("var_to_range", "replacements")
_OTHERS = ("guards", "axioms", "divisible", "size_like")
_CACHED = [each for each in vars(ShapeEnv).values() if hasattr(each, "cache_clear")]


class ShapeFacts:
    """The facts of one moment."""

    def __init__(self, env: ShapeEnv) -> None:
        self._env = env
        self._saved = {n: getattr(env, n).copy() for n in (*_BY_SYMBOL, *_OTHERS)}
        self._checks = {s: list(c) for s, c in env.deferred_runtime_asserts.items()}

    def predates(self, symbol: sympy.Symbol) -> bool:
        return symbol in self._saved["var_to_range"]

    def restore(self) -> None:
        """Forgets all that has been learnt since about the symbols of that moment."""
        self._env.pending_fresh_unbacked_symbols.clear()
        changed = bool(self.take_checks())
        changed |= self._restore_symbols(set(self._saved["var_to_range"]))
        for name in _OTHERS:
            if getattr(self._env, name) != self._saved[name]:
                setattr(self._env, name, self._saved[name].copy())
                changed = True
        if changed:
            self._drop_caches()

    def confine(self) -> list[Any]:
        """Returns the run-time checks made since, and forgets what they implied.

        Guards on the inputs' sizes stay, since they hold for the whole call.
        """
        env, checks = self._env, self.take_checks()
        unbacked = set(filter(env.is_unbacked_symint, self._saved["var_to_range"]))
        if (
            self._restore_symbols(unbacked)
            or checks
            or env.axioms != self._saved["axioms"]
        ):
            guarded = env.backed_var_to_val.keys()
            implied = {
                fact: truth
                for guard in env.guards[len(self._saved["guards"]) :]
                if guard.expr.free_symbols <= guarded
                for fact, truth in env.get_implications(guard.expr)
            }
            env.axioms = self._saved["axioms"] | implied
            env.divisible = self._saved["divisible"].copy()
            self._drop_caches()
        return checks

    def take_checks(self) -> list[Any]:
        env = self._env
        new = [
            check
            for symbol, checks in env.deferred_runtime_asserts.items()
            for check in checks[len(self._checks.get(symbol, ())) :]
        ]
        env.deferred_runtime_asserts = {s: list(c) for s, c in self._checks.items()}
        return new

    def _restore_symbols(self, symbols: set[sympy.Symbol]) -> bool:
        changed = False
        for name in _BY_SYMBOL:
            now, saved = getattr(self._env, name), self._saved[name]
            for symbol in symbols & now.keys():
                if symbol not in saved:
                    del now[symbol]
                    changed = True
                elif now[symbol] is not saved[symbol]:
                    now[symbol] = saved[symbol]
                    changed = True
        return changed

    def _drop_caches(self) -> None:
        self._env._version_counter += 1
        self._env._replacements_version_counter += 1
        self._env.fake_tensor_cache.clear()
        for method in _CACHED:
            method.cache_clear()
