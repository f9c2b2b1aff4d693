"""Short names for the kernels in a trace."""

import re

# Our kernels that run only when a fast path has refused the work.
FALLBACKS = ("tiled_gemm", "direct_conv", "tiled_attention")


def short_name(demangled: str) -> str:
    """Most of our kernels are one template, which runs a lambda. So they are named after the
    function that holds the lambda, and the lambda's number in it. Others lose only their arguments.
    """
    if flash := re.search(r"flash_attention<.*?(\w+)<", demangled):
        return f"flash_attention {flash[1]}"
    name, count = demangled, 1
    while count:  # Drops the lists of template arguments, but not those around that function.
        name, count = re.subn(r"<(?![^<>]*Context const&)[^<>]*>", "", name)
    if ours := re.search(r"(\w+)\([\w:]*Context const&.*?#(\d+)\}", name):
        return f"{ours[1]} #{ours[2]}"
    return name.removeprefix("void ").replace("(anonymous namespace)::", "").partition("(")[0]
