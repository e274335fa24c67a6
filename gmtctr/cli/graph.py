"""Build the graph of a data set, print its counts and degrees, and export it.

gmtctr graph data=kuairand data.root=DIR out=FOLDER export=pyg,graphml

data=, graph=   and their dotted keys, as for train
out=            a new folder for the graph
export=         pyg (read it with gmtctr.load_pyg), graphml, or both
"""

import gmtctr
from gmtctr.cli.arguments import listed, take
from gmtctr.cli.tables import print_table


def run(arguments: list[str]) -> None:
    values, overrides = take(arguments, "out", "export")
    export = listed(values.get("export", ""))
    for table in gmtctr.build_graph(*overrides, out=values.get("out"), export=export).summary():
        cells = table.map(lambda value: value if isinstance(value, str) else f"{value:,}")
        print_table(list(table.columns), cells.to_numpy().tolist())
        print()
    if "out" in values:
        print(f"The graph is in {values['out']}")
