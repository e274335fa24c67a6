# Book-Crossing ratings (Ziegler et al., WWW 2005; for research only), beside the knowledge graph of
# Wang et al. There are no times. Each positive forms a page with one negative of its user.
root: ???
source: github.com/CCIIPLab/MCCLK, brought to the two files that docs/data.md describes
path: log.csv.gz
page: page
user: user
item: item
label: label
split: {column: part}
triples: triples.csv.gz
