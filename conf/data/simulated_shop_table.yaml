# The history of simulated_shop with a row for each view, which holds its labels and their times.
simulate: {world: shop, rows: 30000, click_rate: 0.3, products: 200, rows_per_user: 50}
path: views.csv
user: user_id
item: product_id
time: time
label: buy
label_time: buy_time
window: 1d
targets:
  - {name: cart, label_time: cart_time, window: 1h}
context: [device]
items: products.csv
