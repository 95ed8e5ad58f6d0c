"""Writes HCL."""

from textwrap import dedent, indent


def block(head: str, *parts: str) -> str:
    """A block around the parts that are not empty."""
    body = "\n".join(dedent(part).strip("\n").rstrip() for part in parts if part.strip())
    return f"{head} {{\n{indent(body, '  ')}\n}}\n"
