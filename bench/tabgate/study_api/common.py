"""Messages, files, digests and expressions."""

from tabgate.core.expressions import EXPRESSION_FUNCTIONS, evaluate_expression
from tabgate.core.formatting import escape_control_characters, join_words, pluralize
from tabgate.core.hashing import short_digest
from tabgate.core.registry import unknown_name_error
from tabgate.core.settings import Declaration, validate_declaration
from tabgate.core.storage import pack_arrays, unpack_arrays, write_atomically

__all__ = [
    "EXPRESSION_FUNCTIONS",
    "Declaration",
    "escape_control_characters",
    "evaluate_expression",
    "join_words",
    "pack_arrays",
    "pluralize",
    "short_digest",
    "unknown_name_error",
    "unpack_arrays",
    "validate_declaration",
    "write_atomically",
]
