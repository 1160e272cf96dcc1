"""A kernel's `needs`, `when` and `prefer`: a small, safe part of Python's expressions."""

import ast
import warnings
from collections.abc import Collection, Iterator, Mapping
from itertools import accumulate, pairwise, product
from types import CodeType
from typing import Any, Self

from kernelpick.hal.features import feature_or_level
from kernelpick.registry.errors import suggest

MAX_LENGTH = 1000
MAX_DEPTH = 32
LENGTHS = {"sve_bits": "sve", "sme_bits": "sme"}  # what `needs` may compare, and the feature that has each

_ARITHMETIC = (ast.Add, ast.Sub, ast.Mult, ast.FloorDiv, ast.Mod, ast.UAdd, ast.USub)
_NO_BUILTINS: dict[str, Any] = {"__builtins__": {}}


class Predicate(str):
    """The text of an expression, which can also evaluate itself. An empty one holds."""

    names: frozenset[str]
    texts: list[tuple[str, str]]  # each fact that is tested for equality with a string, and that string
    _code: CodeType
    _clauses: list[tuple[str, list[str], CodeType]]  # between the top-level `and`s: text, names, code

    @classmethod
    def over_facts(cls, field: str, text: str, facts: Collection[str]) -> Self:
        tree, texts = _parse(field, text), list[tuple[str, str]]()
        for node in ast.walk(tree):
            if isinstance(node, ast.Compare):
                texts += _texts_in(node)
            if isinstance(node, ast.Name) and node.id not in facts:
                raise ValueError(f"{field}={text!r}: no fact is named {node.id!r}; {suggest(node.id, facts)}")
        predicate = cls._compile(text, tree)
        predicate.texts = texts
        return predicate

    @classmethod
    def over_features(cls, text: str) -> Self:
        """Its `names` are canonical, whatever aliases the text has."""
        tree = _parse("needs", text)
        try:
            return cls._compile(text, _over_features(tree) if text.strip() else tree)
        except ValueError as error:
            raise ValueError(f"needs={text!r}: {error}") from None

    @classmethod
    def _compile(cls, text: str, tree: ast.expr) -> Self:
        predicate = cls(text)
        predicate.names = frozenset(_names_in(tree))
        clauses = tree.values if isinstance(tree, ast.BoolOp) and isinstance(tree.op, ast.And) else [tree]
        texts = [_quote(text, clause) for clause in clauses]
        for node in list(ast.walk(tree)):
            if isinstance(node, ast.BinOp):
                # Text has no unary plus, so `dtype * n` fails instead of filling the memory.
                node.left, node.right = (ast.UnaryOp(ast.UAdd(), side) for side in (node.left, node.right))
        predicate._code = _to_code(tree)
        predicate._clauses = [
            (words, _names_in(clause), predicate._code if clause is tree else _to_code(clause))
            for words, clause in zip(texts, clauses, strict=True)
        ]
        return predicate

    def holds(self, values: Mapping[str, Any]) -> bool:
        """One that cannot be evaluated, as after a division by zero, does not hold."""
        try:
            return bool(eval(self._code, _NO_BUILTINS, values))
        except MemoryError:  # says nothing of the call, and the choice would be cached
            raise
        except Exception:
            return False

    def failure(self, values: Mapping[str, Any]) -> tuple[str, list[str]]:
        """What went wrong in the first clause that does not hold, and the names in that clause."""
        for text, names, code in self._clauses:
            try:
                if not eval(code, _NO_BUILTINS, values):
                    return f"{text} is false", names
            except Exception as error:
                return f"{text} raised {type(error).__name__}: {error}", names
        raise AssertionError(f"{self} holds")

    def __reduce__(self) -> tuple[type[str], tuple[str]]:
        return str, (str(self),)


def _source(text: str) -> str:
    """Brackets let an expression run over several lines, comments and all."""
    text = text.strip() or "True"
    return f"({text}\n)" if "\n" in text or "\r" in text else text


def _quote(text: str, clause: ast.expr) -> str:
    """The clause in its author's words, fit to go before "is false"."""
    words = " ".join(str(ast.get_source_segment(_source(text), clause)).split())
    return f"({words})" if isinstance(clause, ast.BoolOp) else words


def _parse(field: str, text: str) -> ast.expr:
    if not isinstance(text, str):
        raise TypeError(f"{field} must be a string, not {type(text).__name__}")
    if len(text) > MAX_LENGTH:
        raise ValueError(f"{field} has {len(text):,} characters; the limit is {MAX_LENGTH:,}")
    try:
        if max(accumulate((char in "([{") - (char in ")]}") for char in text), default=0) > MAX_DEPTH:
            raise RecursionError
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(_source(text), mode="eval").body
        _check(tree, depth=0)
    except SyntaxError as error:
        raise ValueError(f"{field}={text!r} is not an expression: {error.msg}") from None
    except (RecursionError, MemoryError):
        raise ValueError(f"{field}={text!r} is nested more than {MAX_DEPTH} deep") from None
    except ValueError as error:
        raise ValueError(f"{field}={text!r}: {error}") from None
    return tree


def _check(node: ast.expr, depth: int) -> None:
    if depth > MAX_DEPTH:
        raise RecursionError
    for child in _operands(node):
        _check(child, depth + 1)


def _operands(node: ast.expr) -> list[ast.expr]:
    """Raises ValueError for everything that the language leaves out."""
    match node:
        case ast.Name() | ast.Constant(value=None | int() | float() | str()):
            return []
        case ast.BoolOp(values=operands) | ast.Tuple(elts=operands):
            return operands
        case ast.UnaryOp(op=ast.Not()):
            return [node.operand]
        case ast.UnaryOp(op=operator) | ast.BinOp(op=operator) if isinstance(operator, _ARITHMETIC):
            operands = [child for child in ast.iter_child_nodes(node) if isinstance(child, ast.expr)]
            if any(map(_is_text_or_tuple, operands)):
                raise ValueError(f"{ast.unparse(node)} is not integer arithmetic")
            return operands
        case ast.Compare():
            operands = [node.left]
            for comparison, right in zip(node.ops, node.comparators, strict=True):
                if isinstance(comparison, ast.Is | ast.IsNot) and not _is_singleton(right):
                    raise ValueError("'is' goes only with None, True and False; use ==")
                is_in = isinstance(comparison, ast.In | ast.NotIn)
                if is_in and isinstance(right, ast.Constant):
                    raise ValueError(f"'in' needs a tuple, such as ({right.value!r},)")
                if is_in and isinstance(right, ast.List | ast.Set):
                    operands += right.elts
                else:
                    operands.append(right)
            return operands
    raise ValueError(
        f"{ast.unparse(node)} is not allowed; use names, literals, and, or, not, comparisons, in, + - * // %"
    )


def _is_text_or_tuple(node: ast.expr) -> bool:
    return isinstance(node, ast.Tuple) or (isinstance(node, ast.Constant) and isinstance(node.value, str))


def _is_singleton(node: ast.expr) -> bool:
    return isinstance(node, ast.Constant) and (node.value is None or isinstance(node.value, bool))


def _over_features(node: ast.expr) -> ast.expr:
    """With canonical names. A comparison is false where the length is None."""
    match node:
        case ast.BoolOp():
            node.values = [_over_features(each) for each in node.values]
        case ast.UnaryOp(op=ast.Not()):
            node.operand = _over_features(node.operand)
        case ast.Name() if node.id not in LENGTHS:
            node.id = feature_or_level(node.id)
        case ast.Compare() if _compares_lengths(node):
            known = [ast.Name(name, ast.Load()) for name in _names_in(node)]
            # Wrapped in two `not`s, it stays one clause, and is quoted in its author's words.
            both = ast.UnaryOp(ast.Not(), ast.UnaryOp(ast.Not(), ast.BoolOp(ast.And(), [*known, node])))
            return ast.copy_location(both, node)
        case _:
            raise ValueError(
                "join feature names with 'and', 'or' and 'not' only, "
                "or compare sve_bits or sme_bits with a number, as in 'sve_bits >= 256'"
            )
    return node


def _compares_lengths(node: ast.Compare) -> bool:
    parts = [part for each in (node.left, *node.comparators) for part in getattr(each, "elts", [each])]
    lengths = [each for each in parts if isinstance(each, ast.Name) and each.id in LENGTHS]
    numbers = [each for each in parts if isinstance(each, ast.Constant) and type(each.value) is int]
    return bool(lengths) and len(lengths) + len(numbers) == len(parts)


def _texts_in(node: ast.Compare) -> Iterator[tuple[str, str]]:
    for comparison, (left, right) in zip(node.ops, pairwise([node.left, *node.comparators]), strict=True):
        if isinstance(comparison, ast.Eq | ast.NotEq) or hasattr(right, "elts"):
            parts = [left, *getattr(right, "elts", [right])]
            names = [part.id for part in parts if isinstance(part, ast.Name)]
            values = [part.value for part in parts if isinstance(part, ast.Constant)]
            yield from product(names, [value for value in values if isinstance(value, str)])


def _names_in(tree: ast.expr) -> list[str]:
    return sorted({node.id for node in ast.walk(tree) if isinstance(node, ast.Name)})


def _to_code(tree: ast.expr) -> CodeType:
    with warnings.catch_warnings(action="ignore"):
        return compile(ast.fix_missing_locations(ast.Expression(tree)), "<predicate>", "eval")
