"""Usage: declared.py OPERATORS. Prints C++ that uses each operator, so that nm can list their symbols."""

import re
import sys
from pathlib import Path

EXAMPLES = ["BasicMatmul", "GroupedMatmul", "OptimizedMatmul"]
COMMENT = re.compile(r"//[^\n]*|/\*.*?\*/", re.DOTALL)
# An operator is a function that is given a stream.
OPERATOR = re.compile(r"(\w+)\s*\([^(){};]*\baclrtStream\b[^(){};]*\)\s*;")


def main(operators):
    names = list(EXAMPLES)
    for header in sorted(operators.glob("include/*.h")):
        names += OPERATOR.findall(COMMENT.sub("", header.read_text("utf-8-sig", "replace")))
    print('#include "catlass_kernel.h"\nusing namespace CatlassKernel;')
    for name in dict.fromkeys(names):
        print(f"auto use_{name} = &{name};")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
