# same_program.py SOURCE SHIPPED fails unless two files of Python 3.7 parse alike. It runs neither.
import ast
import difflib
import sys
from pathlib import Path

source, shipped = (ast.unparse(ast.parse(Path(name).read_text(), name, feature_version=(3, 7))).splitlines() for name in sys.argv[1:])
sys.exit("\n".join(difflib.unified_diff(source, shipped)) or 0)
