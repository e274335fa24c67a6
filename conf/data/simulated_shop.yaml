# A simulated shop's raw events: views, carts minutes later, and purchases hours after that.
simulate: {world: shop, rows: 30000, click_rate: 0.3, products: 200, rows_per_user: 50}
path: events.csv
user: user_id
item: product_id
time: time
event: event
impression: [view]
positive: [buy]
window: 1d
targets:
  - {name: cart, positive: [cart], window: 1h}
context: [device]
items: products.csv
