"""Write a tabular model as ONNX, with a description of its inputs.

  gmtctr export run=RUN out=FOLDER

FOLDER gets model.onnx, and inputs.json with the tables that turn raw rows into the model's inputs.
Models that read the graph cannot be exported; gmtctr serve takes any model.
"""

import gmtctr
from gmtctr.cli.arguments import exactly


def run(arguments: list[str]) -> None:
    values = exactly(arguments, ("run", "out"), ())
    difference = gmtctr.export(values["run"], out=values["out"])
    print(f"Exported to {values['out']}. ONNX Runtime's scores are within {difference:.0e}.")
