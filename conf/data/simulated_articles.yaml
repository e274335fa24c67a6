# Simulated articles, each shown once: only its vector tells who will click. The best AUC is 0.9.
simulate: {world: articles, rows: 30000, rows_per_user: 100, click_rate: 0.33}
path: log.csv
user: user_id
item: article_id
time: time
label: click
keep: [chance]  # the true probability of a click
items: {path: articles.csv, features: []}
vectors: [embedding]
