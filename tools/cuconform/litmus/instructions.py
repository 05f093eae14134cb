"""Reads one instruction of a litmus test."""

from __future__ import annotations

from cuconform.litmus.model import LOAD_CACHING, STORE_CACHING, Instruction, Operand
from cuconform.litmus.tokens import NUMBER, REGISTER, Token, Tokens
from cuconform.support.errors import suggest

ARITHMETIC = ("add", "sub", "mul", "and", "or", "xor")
_SCOPES = ("cta", "gpu", "sys")
_PLAIN = ("weak", "volatile")
_UNSCOPED = (*_PLAIN, *LOAD_CACHING, *STORE_CACHING)
_ATOMIC_ORDERS = ("relaxed", "acquire", "release", "acq_rel")
_REDUCTIONS = ("add", "sub", "and", "or", "xor", "min", "max")
# For each instruction: its orders, the first being the default, its scopes and its operations.
_MODIFIERS: dict[str, tuple[tuple[str, ...], ...]] = {
    "ld": ((*_PLAIN, "relaxed", "acquire", *LOAD_CACHING), _SCOPES, ()),
    "st": ((*_PLAIN, "relaxed", "release", *STORE_CACHING), _SCOPES, ()),
    "atom": (_ATOMIC_ORDERS, _SCOPES, (*_REDUCTIONS, "exch", "cas")),
    "red": (_ATOMIC_ORDERS, _SCOPES, _REDUCTIONS),
    "fence": (("acq_rel", "sc"), _SCOPES, ()),
    "membar": ((), ("cta", "gl", "sys"), ()),
    **dict.fromkeys(("mov", *ARITHMETIC), ((), (), ())),
}
_REFUSED = {
    "proxies": ("proxy", "alias", "sust", "suld", "suatom", "sured", "tld", "tex", "cold"),
    "branches": ("goto", "bra", "beq", "bne", "blt", "bgt", "ble", "bge"),
    "barriers": ("bar", "barrier"),
    "clusters": ("cluster",),
}


def _modifiers(tokens: Tokens, opcode: Token) -> tuple[str, str, str, str]:
    name, *given = opcode.text.split(".")
    for feature, words in _REFUSED.items():
        if any(part in words for part in (name, *given)):
            tokens.fail(opcode, f"{feature} are not supported ({opcode.shown})")
    if tokens.peek().text == ":":
        tokens.fail(opcode, f"branches are not supported (the label {opcode.shown})")
    if name not in _MODIFIERS:
        tokens.fail(opcode, f"unknown instruction {opcode.shown}{suggest(name, _MODIFIERS)}")
    orders, _, operations = kinds = _MODIFIERS[name]
    chosen = ["", "", ""]
    for word in given:
        kind = next((i for i, choices in enumerate(kinds) if word in choices), None)
        if kind is None or chosen[kind]:
            hint = suggest(word, sum(kinds, ())) if kind is None else f" beside .{chosen[kind]}"
            tokens.fail(opcode, f"{name} cannot take .{word}{hint}")
        chosen[kind] = word
    order, scope, operation = chosen
    order = order or (orders[0] if orders else "")
    if operations:
        scope = scope or "gpu"
        if not operation:
            tokens.fail(opcode, f"{name} needs an operation, such as .add")
    if order in _UNSCOPED and scope:
        tokens.fail(opcode, f"a .{order} access has no scope")
    if kinds[1] and order not in _UNSCOPED and not scope:
        tokens.fail(opcode, f"{opcode.shown} needs a scope: .{', .'.join(kinds[1])}")
    return name, order, scope, operation


def _operand(tokens: Tokens) -> Operand:
    if tokens.at(REGISTER):
        return tokens.register()
    if not tokens.at(NUMBER):
        tokens.unexpected(tokens.peek(), "a number or a register")
    return tokens.number()


def read_instruction(tokens: Tokens) -> Instruction:
    name, order, scope, operation = _modifiers(tokens, tokens.take())
    if name in ("fence", "membar"):
        return Instruction(name, order, scope)
    target = location = ""
    if name not in ("st", "red"):
        target = tokens.register()
        tokens.expect(",")
    if name == "mov" or (name == "ld" and tokens.at(NUMBER)):
        return Instruction("mov", target=target, sources=(_operand(tokens),))
    sources = []
    if name in ARITHMETIC:
        sources.append(_operand(tokens))
    else:
        location = tokens.location()
    for _ in range(0 if name == "ld" else 2 if operation == "cas" else 1):
        tokens.expect(",")
        sources.append(_operand(tokens))
    return Instruction(name, order, scope, operation, target, location, tuple(sources))
