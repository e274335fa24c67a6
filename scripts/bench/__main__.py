"""Runs one benchmark: python -m scripts.bench NAME [--help]"""

import ast
import sys
from importlib import import_module
from pathlib import Path


def main() -> None:
    texts = {file.stem: file.read_text("utf-8") for file in Path(__file__).parent.glob("[a-z]*.py")}
    names = sorted(name for name in texts if f"python -m scripts.bench {name}" in texts[name])
    if len(sys.argv) < 2 or sys.argv[1] not in names:
        titles = (ast.get_docstring(ast.parse(texts[name])).splitlines()[0] for name in names)
        sys.exit("\n".join([__doc__, *map("  {:10} {}".format, names, titles)]))
    sys.argv[:2] = [f"python -m scripts.bench {sys.argv[1]}"]
    import_module(f"scripts.bench.{sys.argv[0].split()[-1]}").main()


if __name__ == "__main__":
    main()
