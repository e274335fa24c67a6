# Frappe (Baltrunas et al., 2015): uses of mobile apps in context, each with two sampled negatives.
root: ???
path: frappe.csv
user: user
item: item
context: [daytime, weekday, isweekend, homework, cost, weather, country, city]
categorical: [city]
negatives: {sampler: uniform, per_positive: 2}
min_count: 1
