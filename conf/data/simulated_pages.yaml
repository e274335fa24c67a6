# Simulated pages of products. A user picks at most one, by comparing it with the others shown.
simulate: {world: pages, rows: 30000, page: 6, click_rate: 0.15, products: 200, rows_per_user: 60}
path: log.csv
page: page_id
user: user_id
item: product_id
time: time
label: click
keep: [truth]  # the true click probability
items: products.csv
