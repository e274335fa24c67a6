# InterHAt's synthetic check: ten fields, of which rule 1, 2 or 3 reads one, two or three.
simulate: {rows: 100000, rule: 1, match: 0.5}
path: log.csv
label: click
context: [f1, f2, f3, f4, f5, f6, f7, f8, f9, f10]
baseline_score: truth  # the true probability, so reports show the best possible figures
