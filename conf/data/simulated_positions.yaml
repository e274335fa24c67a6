# Simulated pages whose ranker put poor products first, where users click most.
simulate: {world: positions, rows: 30000, page: 8, click_rate: 0.3, products: 60, rows_per_user: 60}
path: log.csv
page: page_id
position: position
user: user_id
item: product_id
time: time
label: click
keep: [appeal]  # the product's true effect on the logit
