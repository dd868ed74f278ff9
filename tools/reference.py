"""Writes docs/reference/ from the public docstrings: `python -m tools.reference`.

The docstrings are in NumPy's style. The page of `tilewise.torch` needs PyTorch.
"""

import importlib
import inspect
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

FOLDER = Path(__file__).parent.parent / "docs/reference"
NOTICE = "<!-- `make reference` writes this page from the docstrings. Edit those instead. -->"
IMPORTS = {
    "tilewise": "`import numpy as np` and `import tilewise as tw`",
    "tilewise.torch": "`import torch` and `import tilewise.torch as twt`",
}


class Page(NamedTuple):
    file: str
    title: str
    details: str  # a link to the page of the manual that says more
    names: str
    module: str = "tilewise"


PAGES = (
    Page(
        "matmul.md",
        "Matrix multiply",
        "[Matrix multiply](../matmul.md)",
        "matmul pack PackedMatrix sgemm",
    ),
    Page(
        "quantized.md",
        "Eight-bit weights",
        "[Eight-bit weights](../quantized.md)",
        "quantize QuantizedMatrix",
    ),
    Page(
        "conv.md",
        "Convolution",
        "[Convolution](../conv.md)",
        "conv conv_transpose pack_conv PackedConv",
    ),
    Page(
        "rows.md",
        "Sums, softmax, norms and attention",
        "[Sums, softmax, norms and attention](../rows.md)",
        "sum softmax log_softmax layer_norm rms_norm group_norm attention",
    ),
    Page(
        "statistics.md",
        "Statistics",
        "[Statistics](../statistics.md)",
        "mean var norm logsumexp cumsum",
    ),
    Page(
        "elementwise.md",
        "Elementwise functions",
        "[Elementwise functions and comparisons](../elementwise.md)",
        "exp expm1 log log1p log2 pow sin cos tanh asinh acosh atanh sigmoid gelu gelu_tanh silu"
        " softplus erf erfc erfinv erfcinv ndtr ndtri log_ndtr ndtri_exp",
    ),
    Page(
        "comparing.md",
        "Comparing arrays",
        "[Elementwise functions and comparisons](../elementwise.md#comparing)",
        "isclose allclose compare Comparison assert_close",
    ),
    Page(
        "roi.md",
        "RoIAlign and BorderAlign",
        "[RoIAlign and BorderAlign](../roi.md)",
        "roi_align roi_align_backward roi_align_rotated roi_align_rotated_backward"
        " border_align border_samples border_align_backward",
    ),
    Page(
        "runtime.md",
        "Threads and diagnostics",
        "[Arguments, threads and targets](../api.md#threads)",
        "get_num_threads set_num_threads num_threads target targets config show_config show_plan"
        " get_include get_library_dir",
    ),
    Page(
        "torch.md",
        "The PyTorch switch and layers",
        "[PyTorch](../pytorch.md)",
        "enable disable enabled is_enabled audit pack_weights quantize_weights QuantizedLinear"
        " roi_align RoIAlign roi_align_rotated RoIAlignRotated border_align BorderAlign",
        "tilewise.torch",
    ),
)


def members(page: Page) -> dict[str, Any]:
    module = importlib.import_module(page.module)
    return {name: getattr(module, name) for name in page.names.split()}


def sections(member: Any) -> dict[str, str]:
    """The text of a docstring by heading. What comes before the first heading is under ""."""
    parts = ["", *re.split(r"^(.+)\n-{3,}\n", inspect.getdoc(member) or "", flags=re.MULTILINE)]
    return {heading: text.strip() for heading, text in zip(parts[::2], parts[1::2], strict=True)}


def entries(text: str) -> Iterator[tuple[str, str, str]]:
    """The names, type and description of each entry of a section such as Parameters."""
    for entry in re.split(r"\n(?=\S)", text):
        head, _, description = entry.partition("\n")
        names, _, kind = head.partition(" : ")
        yield names, kind, " ".join(description.split())


def link(name: str, module: str) -> str:
    (page,) = (page for page in PAGES if page.module == module and name in page.names.split())
    return f"[`{name}`]({page.file}#{name.lower()})"


def _signature(name: str, member: Any) -> str:
    """It has no annotations, since the list of parameters gives the types in words."""
    parameters = inspect.signature(member).parameters.values()
    bare = inspect.Signature([each.replace(annotation=each.empty) for each in parameters])
    return f"{name}{bare}"


def _section(heading: str, text: str, module: str) -> str:
    if heading == "See Also":
        return ", ".join(link(name, module) for name in text.split(", "))
    if heading == "Examples":
        return re.sub(r"^>>> .*(\n.+)*", r"```pycon\n\g<0>\n```", text, flags=re.MULTILINE)
    if heading in ("", "Notes"):
        return text
    items = []
    for names, kind, description in entries(text):
        is_type = heading == "Returns" and not kind
        label = names if is_type else ", ".join(f"`{name}`" for name in names.split(", "))
        items.append(f"- {label}{f' (*{kind}*)' if kind else ''}: {description}")
    return "\n".join(items)


def page_text(page: Page) -> str:
    blocks = [
        f"# {page.title}: reference",
        NOTICE,
        f"The examples assume {IMPORTS[page.module]}.\n"
        f"The manual has more under {page.details}.\n"
        "See also [the rules for all arguments](../api.md#arguments-and-results) and "
        "[the index of functions](index.md).",
        "| Name | Purpose |\n|---|---|",
    ]
    for name, member in members(page).items():
        summary = sections(member)[""].partition("\n")[0]
        blocks[3] += f"\n| [`{name}`](#{name.lower()}) | {summary} |"
        blocks += [f"## {name}", f"```text\n{page.module}.{_signature(name, member)}\n```"]
        for heading, text in sections(member).items():
            blocks += [f"**{heading}**"] if heading else []
            blocks.append(_section(heading, text, page.module))
    return "\n\n".join(blocks) + "\n"


def index_text() -> str:
    blocks = [
        "# Index of functions",
        NOTICE,
        "These are all the public names of the Python package. `help` shows the same text for "
        "each.\nThe reference for C is the header, `tilewise.h`.",
    ]
    for page in PAGES:
        links = ",\n".join(link(name, page.module) for name in page.names.split())
        blocks += [f"## [{page.title}]({page.file})", f"In `{page.module}`:\n{links}"]
    return "\n\n".join(blocks) + "\n"


def main() -> None:
    (FOLDER / "index.md").write_text(index_text())
    for page in PAGES:
        (FOLDER / page.file).write_text(page_text(page))


if __name__ == "__main__":
    main()
